// Threads that are blocked before any tracer comes. Each is named after how it waits. The first argument is
// the size of the idle pool; with a second, `healthy`, no thread has hung.
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

#include "case.h"

enum {
    FOLLOWERS = 3,
    DEEP_FRAMES = 100,
    QUICK_STEPS = 20
};

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER, turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t has_work = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t both_hold_one;
static sem_t started, go, finished, never;
static int silent_pipe[2];
static jmp_buf way_out;

SITE void handle(void (*work)(void))
{
    work();
    NO_TAIL();
}

SITE static void take_both(pthread_mutex_t *one, pthread_mutex_t *other)
{
    pthread_mutex_lock(one);
    pthread_barrier_wait(&both_hold_one);
    sem_post(&started);
    pthread_mutex_lock(other);
    NO_TAIL();
}

SITE static void take_forwards(void)
{
    take_both(&first, &second);
    NO_TAIL();
}

SITE static void take_backwards(void)
{
    take_both(&second, &first);
    NO_TAIL();
}

static void hang_in_step(void)
{
    handle(take_forwards);
}

SITE static void wait_for_ever(void)
{
    sem_post(&started);
    sem_wait(&never);
    NO_TAIL();
}

// It ends in a jump, so it has no frame of its own.
__attribute__((noipa, optimize("optimize-sibling-calls"))) void forward(void)
{
    keep(NULL);
    wait_for_ever();
}

static void hang_after_jump(void)
{
    forward();
    NO_TAIL();
}

SITE static void wait_for_work(void)
{
    pthread_mutex_lock(&queue_lock);
    sem_post(&started);
    for (;;)
        pthread_cond_wait(&has_work, &queue_lock);
}

SITE static void take_turn(void)
{
    sem_post(&started);
    pthread_mutex_lock(&turn);
    CHECK(read(silent_pipe[0], &(char){0}, 1) == 1);
}

// Its stack is far larger than any copy, and epoll_wait() fails if its thread is ever stopped.
SITE static void descend(int frames)
{
    char large[4096];
    keep(large);
    if (frames > 1) {
        descend(frames - 1);
    } else {
        int epoll = epoll_create(1);
        sem_post(&started);
        CHECK(epoll_wait(epoll, &(struct epoll_event){0}, 1, -1) == 1);
    }
    keep(large);
}

static void wait_deep(void)
{
    descend(DEEP_FRAMES);
}

SITE static void wait_to_go(void)
{
    sem_post(&started);
    sem_wait(&go);
    NO_TAIL();
}

static void return_later(void)
{
    handle(wait_to_go);
    sem_post(&finished);
    sem_wait(&never);
}

static void wait_and_jump(void)
{
    wait_to_go();
    longjmp(way_out, 1);
}

static void jump_out_later(void)
{
    if (!setjmp(way_out))
        handle(wait_and_jump);
    sem_post(&finished);
    sem_wait(&never);
}

static void nothing(void)
{
}

struct role {
    const char *name;
    void (*run)(void);
};

static void *play(void *argument)
{
    struct role role = *(struct role *)argument;
    prctl(PR_SET_NAME, role.name);
    role.run();
    return NULL;
}

static int start(int count, const char *name, void (*run)(void))
{
    struct role *role = malloc(sizeof(*role));
    *role = (struct role){name, run};
    for (int i = 0; i < count; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, play, role) == 0);
    return count;
}

int main(int argc, char **argv)
{
    CHECK(argc >= 2 && pipe(silent_pipe) == 0);
    pthread_barrier_init(&both_hold_one, NULL, 2);
    int count = start(atoi(argv[1]), "idle", wait_for_work) + start(1 + FOLLOWERS, "turns", take_turn) +
                start(1, "deep", wait_deep) + start(1, "returns", return_later) +
                start(1, "jumps", jump_out_later);
    if (argc == 2)
        count += start(1, "forwards", hang_in_step) + start(1, "backwards", take_backwards) +
                 start(1, "forwarded", hang_after_jump);
    while (count--)
        sem_wait(&started);
    case_begin();
    for (int i = 0; i < QUICK_STEPS; i++)
        handle(nothing);
    for (int i = 0; i < 2; i++)
        sem_post(&go);
    for (int i = 0; i < 2; i++)
        sem_wait(&finished);
    return case_end();
}
