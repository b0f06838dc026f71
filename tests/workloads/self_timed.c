/* Prints the seconds that it took to do one thing many times, with a little arithmetic in between. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>

#include "case.h"

static void think(size_t rounds)
{
    for (size_t value = 1, i = 0; i < rounds; i++)
        value = hide(value * value + i);
}

static void allocate(void)
{
    free(keep(malloc(64)));
}

static void ignore(int number)
{
    (void)number;
}

static void take_signal(void)
{
    raise(SIGUSR1);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, do_nothing, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

static void start_child(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    const struct {
        const char *name;
        void (*act)(void);
        size_t count, rounds;
    } jobs[] = {{"malloc", allocate, 500000, 500},
                {"signal", take_signal, 50000, 5000},
                {"thread", start_thread, 5000, 20000},
                {"fork", start_child, 300, 500000}};
    CHECK(argc == 2 && signal(SIGUSR1, ignore) != SIG_ERR);
    double began = seconds();
    for (size_t job = 0; job < sizeof(jobs) / sizeof(*jobs); job++) {
        for (size_t i = 0; i < jobs[job].count && strcmp(argv[1], jobs[job].name) == 0; i++) {
            jobs[job].act();
            think(jobs[job].rounds);
        }
    }
    printf("%f\n", seconds() - began);
    return 0;
}
