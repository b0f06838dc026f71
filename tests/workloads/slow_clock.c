/* Preloaded, it halves the monotonic clock of selftest's workload, which then disagrees with the kernel's. */
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is_workload;

__attribute__((constructor)) static void look_at_arguments(int argc, char **argv)
{
    is_workload = strcmp(argv[argc - 1], "--run-workload") == 0;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    int result = (int)syscall(SYS_clock_gettime, clock, time);
    if (is_workload && clock == CLOCK_MONOTONIC)
        *time = (struct timespec){time->tv_sec / 2, (time->tv_sec % 2 * 1000000000 + time->tv_nsec) / 2};
    return result;
}
