/* How a step's time divides between it and its parts, and what other threads did for it. In nanoseconds. */
#pragma once

#include "base/saturating.h"

struct effort {
    uint64_t on_cpu, runnable;
};

/* All but `self` and `cpus` include nested steps. Only `self` has a meaning without every scheduler event. */
struct teamwork {
    uint64_t self;         /* in which it had no step inside it and, if it is a run, no part was open */
    struct effort workers; /* of other threads, while they could have been working for no other step */
    struct effort at_most; /* the same, and while they could */
    /*
     * If all the steps that compete for a pool are of one kind, its time is that kind's for certain. One of
     * them then has it in `of_kind`, and the others in `repeated`. These leave out nested steps.
     */
    struct effort of_kind, repeated;
    uint64_t busy, span; /* the time on CPU or runnable of all its process's threads, over `span` */
    uint32_t cpus;       /* on which its process has been seen to run */
    bool has_workers;    /* it or a step inside it has process scope */
    bool self_is_least;  /* parts were taken from `self` that may have been another run's */
};

static inline void effort_add(struct effort *sum, struct effort effort)
{
    sum->on_cpu += effort.on_cpu;
    sum->runnable += effort.runnable;
}

static inline struct effort effort_subtract(struct effort effort, struct effort taken)
{
    return (struct effort){saturating_subtract(effort.on_cpu, taken.on_cpu),
                           saturating_subtract(effort.runnable, taken.runnable)};
}

static inline uint64_t effort_total(struct effort effort)
{
    return effort.on_cpu + effort.runnable;
}
