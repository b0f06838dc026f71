// Spends 100 ms of CPU time, or sleeps, under each kind of frame that is hard to unwind from a sample.
#include "family.h"
#include <signal.h>
#include <time.h>

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
#define FOR_100_MS                                                                                           \
    for (long end = cpu_ms() + 100; cpu_ms() < end;)                                                         \
    REPEAT(20000)

SITE void in_vdso(void)
{
    struct timespec now;
    FOR_100_MS clock_gettime(CLOCK_MONOTONIC, &now);
}
SITE void in_plt(void)
{
    FOR_100_MS hide(strlen(keep("")));
}
SITE void in_handler(int number)
{
    FOR_100_MS hide(number);
}
SITE void at_depth(void)
{
    FOR_100_MS NO_TAIL();
}
SITE void asleep_at_depth(void)
{
    REPEAT(5) usleep(10000);
}

SITE void descend(int frames, void (*then)(void))
{
    if (frames > 1)
        descend(frames - 1, then);
    else
        then();
    NO_TAIL();
}

int main(void)
{
    in_vdso();
    in_plt();
    signal(SIGUSR1, in_handler);
    raise(SIGUSR1);
    descend(256, at_depth);
    descend(256, asleep_at_depth);
    return 0;
}
