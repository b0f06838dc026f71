/* Turns the processor's time stamps into the records' clock, by reading both at each turn of the loop. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether the kernel has found that the stamps run steadily, and alike on all processors. */
bool ticks_are_trusted(void);

struct tick_reading {
    uint64_t ticks, ns;
};

struct tick_reading ticks_read_both(void);

/* A straight line through two readings, which lie on either side of the stamps that it is used for. */
struct tick_scale {
    struct tick_reading older, middle, newer;
    double ns_per_tick, ticks_per_ns;
};

void tick_scale_start(struct tick_scale *scale);
/* Takes a new reading. No stamp from before `read_until` is left. */
void tick_scale_advance(struct tick_scale *scale, uint64_t read_until);

static inline uint64_t tick_scale_to_ns(const struct tick_scale *scale, uint64_t ticks)
{
    int64_t since = (int64_t)(ticks - scale->older.ticks);
    return scale->older.ns + (uint64_t)(int64_t)((double)(since & ~(since >> 63)) * scale->ns_per_tick);
}

static inline uint64_t tick_scale_to_ticks(const struct tick_scale *scale, uint64_t ns)
{
    return scale->older.ticks +
           (uint64_t)(int64_t)((double)(int64_t)(ns - scale->older.ns) * scale->ticks_per_ns);
}
