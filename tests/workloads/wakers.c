// Each thread is named after what ends its waits, and waits ROUNDS times inside the step `request`.
// The argument is a file on a disk.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/timerfd.h>

#include "case.h"

enum {
    ROUNDS = 4,
    WAIT_MS = 3
};

static const struct timespec wait_time = {0, WAIT_MS * 1000000};
static struct sockaddr_in address;
static const char *path;
static int sender, receiver;
static pid_t waiter;
static sem_t semaphore;

static void open_sockets(int type)
{
    address = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    receiver = socket(AF_INET, type, 0);
    sender = socket(AF_INET, type, 0);
    CHECK(bind(receiver, (void *)&address, sizeof(address)) == 0);
    CHECK(getsockname(receiver, (void *)&address, &(socklen_t){sizeof(address)}) == 0);
    if (type == SOCK_DGRAM)
        return;
    CHECK(listen(receiver, 1) == 0 && connect(sender, (void *)&address, sizeof(address)) == 0);
    receiver = accept(receiver, NULL, NULL);
}

static void futex_timeout(void)
{
    struct timespec due;
    clock_gettime(CLOCK_REALTIME, &due);
    long ns = due.tv_nsec + wait_time.tv_nsec;
    CHECK(sem_timedwait(&semaphore, &(struct timespec){due.tv_sec + ns / 1000000000, ns % 1000000000}) < 0);
}

static void poll_timeout(void)
{
    poll(NULL, 0, WAIT_MS);
}

static void epoll_timeout(void)
{
    CHECK(epoll_wait(epoll_create(1), &(struct epoll_event){0}, 1, WAIT_MS) == 0);
}

static void sleep_timeout(void)
{
    nanosleep(&wait_time, NULL);
}

// This one uses the timer wheel.
static void socket_timeout(void)
{
    int fd = socket(AF_UNIX, SOCK_DGRAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, WAIT_MS * 1000}, sizeof(struct timeval));
    CHECK(recv(fd, &(char){0}, 1, 0) < 0);
}

static void timer_descriptor(void)
{
    int fd = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(fd, 0, &(struct itimerspec){.it_value = wait_time}, NULL);
    CHECK(read(fd, &(long){0}, sizeof(long)) > 0);
}

static void disk(void)
{
    static _Alignas(4096) char block[1 << 18];
    (void)!read(open(path, O_RDONLY | O_DIRECT), block, sizeof(block));
}

static void take_semaphore(void)
{
    CHECK(sem_wait(&semaphore) == 0);
}

static void post_semaphore(void)
{
    sem_post(&semaphore);
}

static void receive(void)
{
    CHECK(read(receiver, &(char){0}, 1) == 1);
}

static void send_stream(void)
{
    CHECK(write(sender, "", 1) == 1);
}

static void send_datagram(void)
{
    CHECK(sendto(sender, "", 1, 0, (void *)&address, sizeof(address)) == 1);
}

static const struct wait {
    const char *name;
    void (*wait)(void), (*wake)(void);
    int socket_type;
} waits[] = {
    {"futex timeout", futex_timeout},
    {"poll timeout", poll_timeout},
    {"epoll timeout", epoll_timeout},
    {"sleep timeout", sleep_timeout},
    {"socket timeout", socket_timeout},
    {"timerfd", timer_descriptor},
    {"disk", disk},
    {"semaphore", take_semaphore, post_semaphore},
    {"tcp", receive, send_stream, SOCK_STREAM},
    {"udp", receive, send_datagram, SOCK_DGRAM},
};

static _Atomic int round_begun;

SITE void request(const struct wait *wait)
{
    wait->wait();
    NO_TAIL();
}

// So that those that wait are far slower than the median.
static void no_wait(void)
{
}

static void *run_waits(void *argument)
{
    const struct wait *wait = argument;
    prctl(PR_SET_NAME, wait->name);
    waiter = gettid();
    for (int i = 0; i < 3 * ROUNDS; i++)
        request(&(struct wait){.wait = no_wait});
    for (int round = 1; round <= ROUNDS; round++) {
        round_begun = round;
        request(wait);
    }
    return NULL;
}

static int waiter_is_asleep(void)
{
    char text[256];
    snprintf(text, sizeof(text), "/proc/self/task/%d/syscall", waiter);
    int fd = open(text, O_RDONLY);
    CHECK(read(fd, text, sizeof(text)) > 0 && close(fd) == 0);
    return *text != 'r';
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    path = argv[1];
    case_begin();
    for (const struct wait *wait = waits; wait < waits + sizeof(waits) / sizeof(*waits); wait++) {
        pthread_t thread;
        if (wait->socket_type)
            open_sockets(wait->socket_type);
        round_begun = 0;
        CHECK(pthread_create(&thread, NULL, run_waits, (void *)wait) == 0);
        for (int round = 1; wait->wake && round <= ROUNDS; round++) {
            do
                sleep_timeout();
            while (round_begun < round || !waiter_is_asleep());
            wait->wake();
        }
        pthread_join(thread, NULL);
    }
    return case_end();
}
