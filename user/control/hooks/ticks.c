#include "control/hooks/ticks.h"

#include <string.h>

#include "base/guard.h"
#include "kernel/bpf_clock.h"

enum {
    TRIES = 4
};

/* The kernel takes the counter off this list once it has seen it go wrong. */
bool ticks_are_trusted(void)
{
    GUARD(fclose)
    FILE *file = fopen("/sys/devices/system/clocksource/clocksource0/available_clocksource", "re");
    char name[64];
    while (file && fscanf(file, "%63s", name) == 1)
        if (strcmp(name, "tsc") == 0)
            return true;
    return false;
}

static uint64_t read_ticks(void)
{
#ifdef __x86_64__
    __builtin_ia32_lfence();
    return __builtin_ia32_rdtsc();
#else
    return 0;
#endif
}

/* The quickest of a few tries is the one that nothing has interrupted. */
struct tick_reading ticks_read_both(void)
{
    struct tick_reading best = {0};
    uint64_t shortest = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        uint64_t before = read_ticks(), ns = bpf_clock_now(), length = read_ticks() - before;
        if (length < shortest)
            best = (struct tick_reading){before + length / 2, ns};
        shortest = length < shortest ? length : shortest;
    }
    return best;
}

void tick_scale_start(struct tick_scale *scale)
{
    scale->older = scale->middle = scale->newer = ticks_read_both();
}

void tick_scale_advance(struct tick_scale *scale, uint64_t read_until)
{
    /* Reading stops a little short of the newest reading, so the line starts from the one before. */
    if (scale->middle.ns <= read_until) {
        scale->older = scale->middle;
        scale->middle = scale->newer;
    }
    scale->newer = ticks_read_both();
    scale->ns_per_tick = (double)(scale->newer.ns - scale->older.ns + 1) /
                         (double)(scale->newer.ticks - scale->older.ticks + 1);
    scale->ticks_per_ns = 1 / scale->ns_per_tick;
}
