// A service that checks itself while hooks come and go. It builds as C and as C++. It reads a job from each
// line of its input, and prints "JOB done".
#include "case.h"
#include "heapstep.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/time.h>
#include <sys/wait.h>
#ifdef __cplusplus
#include <new>
#endif

enum {
    WORKERS = 3,
    SLOTS = 64,
    EARLY_BLOCKS = 10,
    // So large that it is sampled for certain, at any interval that the budget may choose.
    HUGE_BLOCK = 1 << 30
};

static struct worker {
    pthread_t thread;
    volatile unsigned long rounds;
} workers[WORKERS];
static volatile int is_hot, is_wild;
static void *early[EARLY_BLOCKS];

SITE void *site_early(void)
{
    return keep(malloc(1000));
}

SITE void *site_huge(void)
{
    return keep(malloc(HUGE_BLOCK));
}

SITE void *site_small(void)
{
    return keep(malloc(100));
}

SITE void *site_plugin(void *(*allocate)(size_t))
{
    return keep(allocate(300));
}

static unsigned char *replace(unsigned char *block, size_t size, unsigned way)
{
    void *fresh = NULL;
    if (way == 0)
        return (unsigned char *)realloc(block, size);
    free(block);
    if (way == 1)
        return (unsigned char *)calloc(1, size);
    if (way == 2)
        CHECK(posix_memalign(&fresh, 64, size) == 0 && (uintptr_t)fresh % 64 == 0);
    return (unsigned char *)(fresh ? fresh : malloc(size));
}

static void do_something_rare(unsigned long round)
{
#ifdef __cplusplus
    try {
        delete[](char *) keep(new char[hide(round % 3 ? 50 : (size_t)1 << 60)]);
        CHECK(round % 3);
    } catch (const std::bad_alloc &) {
        CHECK(round % 3 == 0);
    }
#endif
    if (round % (1 << 16))
        return;
    int status;
    pid_t child = fork();
    if (!child) {
        free(site_small());
        if (round % (1 << 17))
            execl("/bin/true", "true", (char *)NULL);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *work(void *argument)
{
    struct worker *self = (struct worker *)argument;
    unsigned char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm, NULL);
    for (uint64_t random = (uintptr_t)self; is_hot; self->rounds++) {
        random = random * 6364136223846793005 + 1442695040888963407;
        unsigned slot = random >> 58;
        CHECK(!blocks[slot] || (blocks[slot][0] == slot && blocks[slot][sizes[slot] - 1] == slot));
        if (is_wild)
            HEAPSTEP_STEP_BEGIN("round");
        sizes[slot] = 1 + (random >> 40) % 600;
        errno = ECHILD;
        CHECK((blocks[slot] = replace(blocks[slot], sizes[slot], (random >> 32) % 8)) && errno == ECHILD);
        blocks[slot][0] = blocks[slot][sizes[slot] - 1] = (unsigned char)slot;
        if (is_wild)
            HEAPSTEP_STEP_END();
        if (is_wild && self->rounds % 1024 == 0)
            do_something_rare(self->rounds);
    }
    for (int slot = 0; slot < SLOTS; slot++)
        free(blocks[slot]);
    return NULL;
}

// Each of these calls returns early if its thread is stopped, or a signal for the process wakes it.
static void *sleep_for_ever(void *way)
{
    static char bytes[1 << 20];
    struct epoll_event event;
    struct timespec day = {86400, 0};
    sigset_t none;
    int ends[2];
    sigemptyset(&none);
    if (way == (void *)0)
        epoll_wait(epoll_create1(0), &event, 1, -1);
    else if (way == (void *)1)
        sigtimedwait(&none, NULL, &day);
    else if (pipe(ends) == 0)
        (void)!write(ends[1], bytes, sizeof(bytes));
    CHECK(!"a system call was disturbed");
    return NULL;
}

static void on_alarm(int number)
{
}

static void go_wild(void)
{
    struct sigaction action = {0};
    struct itimerval often = {{0, 5000}, {0, 5000}};
    action.sa_handler = on_alarm;
    action.sa_flags = SA_RESTART;
    CHECK(sigaction(SIGALRM, &action, NULL) == 0 && setitimer(ITIMER_REAL, &often, NULL) == 0);
    pthread_t thread;
    for (uintptr_t way = 0; way < 3; way++)
        CHECK(pthread_create(&thread, NULL, sleep_for_ever, (void *)way) == 0);
    is_wild = 1;
}

static void set_hot(int value)
{
    is_hot = value;
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        CHECK((value ? pthread_create(&worker->thread, NULL, work, worker)
                     : pthread_join(worker->thread, NULL)) == 0);
}

static void wait_for_progress(void)
{
    for (struct worker *worker = workers; worker < workers + WORKERS; worker++)
        for (unsigned long before = worker->rounds; worker->rounds < before + 100;)
            usleep(100);
}

// The child takes the jobs that follow, until "exit".
static void hand_over_to_child(void)
{
    int status;
    pid_t child = fork();
    if (child)
        CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void do_job(const char *job, char **argv)
{
    static void *(*plugin_malloc)(size_t);
    if (strcmp(job, "hot") == 0 || strcmp(job, "calm") == 0)
        set_hot(*job == 'h');
    for (int i = 0; strcmp(job, "early") == 0 && i < EARLY_BLOCKS; i++)
        early[i] = site_early();
    for (int i = 0; strcmp(job, "release") == 0 && i < EARLY_BLOCKS; i += 2)
        free(early[i]);
    for (int i = 0; strcmp(job, "small") == 0 && i < 10; i++)
        free(i % 2 ? site_small() : (site_small(), (void *)NULL));
    for (int i = 0; strcmp(job, "flood") == 0 && i < 200000; i++)
        free(site_small());
    for (int i = 0; strcmp(job, "burst") == 0 && i < 1000; i++)
        free(keep(malloc(1)));
    if (strcmp(job, "huge") == 0)
        free((site_huge(), site_huge()));
    if (strcmp(job, "wild") == 0)
        go_wild();
    if (strcmp(job, "progress") == 0)
        wait_for_progress();
    if (strcmp(job, "fork") == 0)
        hand_over_to_child();
    if (strcmp(job, "exit") == 0)
        _exit(0);
    if (strcmp(job, "exec") == 0)
        CHECK(unsetenv("CASE_WAIT") == 0 && execl("/proc/self/exe", argv[0], "exec", (char *)NULL) == 0);
    if (strcmp(job, "dlopen") == 0)
        CHECK(plugin_malloc = (void *(*)(size_t))dlsym(dlopen("libmimalloc.so", RTLD_NOW), "mi_malloc"));
    if (strcmp(job, "plugin") == 0)
        site_plugin(plugin_malloc);
    if (strcmp(job, "nudge") == 0)
        free(keep(malloc(1)));
    if (strcmp(job, "nudge") == 0 && plugin_malloc)
        keep(plugin_malloc(1));
}

static void say_done(const char *job)
{
    char line[64];
    int length = snprintf(line, sizeof(line), "%s done\n", job);
    CHECK(write(1, line, (size_t)length) == length);
}

int main(int argc, char **argv)
{
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    free(keep(malloc(1)));
    case_begin();
    if (argc > 1)
        say_done(argv[1]);
    char job[32];
    for (size_t length = 0; read(0, &job[length], 1) == 1;) {
        if (job[length++] != '\n')
            continue;
        job[length - 1] = '\0';
        length = 0;
        do_job(job, argv);
        say_done(job);
    }
    _exit(0);
}
