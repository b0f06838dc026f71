// Work that each filter cuts differently: two processes, two named threads, two steps, early and late.
#include "case.h"
#include "heapstep.h"

#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

static inline __attribute__((always_inline)) void *inlined_helper(size_t size)
{
    return keep(malloc(size));
}

SITE static void keep_early(void)
{
    for (int i = 0; i < 10; i++)
        inlined_helper(1000);
}

SITE static void keep_late(void)
{
    for (int i = 0; i < 7; i++)
        keep(malloc(3000));
}

SITE static void keep_in_child(void)
{
    keep(malloc(50000));
}

SITE static void churn(void)
{
    for (int i = 0; i < 20; i++)
        free(keep(malloc(64)));
}

SITE static void spin(long milliseconds)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (int i = 0; i < 100000; i++)
            hide(i);
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < milliseconds);
}

SITE static void nap(void)
{
    usleep(5000);
    NO_TAIL();
}

static void *work(void *name)
{
    prctl(PR_SET_NAME, name);
    for (int i = 0; i < 5; i++) {
        HEAPSTEP_STEP_BEGIN("request");
        if (strcmp(name, "early") == 0)
            keep_early();
        else
            keep_late();
        spin(10);
        HEAPSTEP_STEP_BEGIN("query");
        churn();
        spin(5);
        nap();
        HEAPSTEP_STEP_END();
        HEAPSTEP_STEP_END();
    }
    return NULL;
}

static void run_thread(const char *name)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, work, (void *)name) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
}

int main(void)
{
    run_thread("early");
    if (fork() == 0) {
        keep_in_child();
        spin(20);
        nap();
        _exit(0);
    }
    CHECK(wait(NULL) > 0);
    run_thread("late");
    return 0;
}
