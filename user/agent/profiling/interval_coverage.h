/* Which of a series' processes were measured in one interval, and for which part of it, in figures and words.
 */
#pragma once

#include "agent/profiling/profile.h"

/* Whether one signal of one process is on, and what it has been since it was last added to a tally. */
struct presence {
    bool is_on;
    uint64_t since;
    bool was_on, was_off, has_resumed;
    uint64_t ended_at;
};

void presence_set(struct presence *presence, uint64_t now, bool is_on);

/* The processes in which a signal was not on all the time. */
struct tally {
    uint32_t cut, absent; /* it was on for a part of the time, or not at all */
    uint64_t first_end, last_end;
    bool has_resumed; /* in one of them, it came on after it had been off */
};

/* The presence then starts afresh. */
void tally_add(struct tally *tally, struct presence *presence, uint64_t now);

struct source_tally {
    string_id name;
    struct tally tally;
};

/* All zeros is an interval's start. */
struct interval_coverage {
    uint32_t processes, found_late, without_wait_stacks;
    struct tally profiles[PROFILE_KIND_COUNT];
    VECTOR(struct source_tally) sources; /* of steps, if they were dropped */
    uint64_t gap_time;
    /* The texts of the warnings that concern it. They are borrowed. */
    VECTOR(const char *) heap_warnings, step_warnings;

    bool is_heap_dropped;
    uint64_t heap_interval; /* the largest that is known, or 0 */
    /* Of the processes that still run. */
    uint32_t with_live_heap, without_live_heap, with_missed_heap_events;
    uint64_t heap_began_at; /* the latest */
};

/* Leaves it ready for the next interval. */
void interval_coverage_clear(struct interval_coverage *coverage);
struct tally *interval_coverage_of_source(struct interval_coverage *coverage, string_id source);
void interval_coverage_add_warning(struct interval_coverage *coverage, const char *text, bool is_of_steps);

/* Fills in what the profile must say of itself. The interval began at `start`, in the events' time. */
void interval_coverage_describe(const struct interval_coverage *coverage, const struct batch *batch,
                                uint64_t start, struct profile *profile);
