/*
 * A process that a rule has selected, and what is measured in it. The profiles and the metrics both ask here,
 * so that they say the same.
 */
#pragma once

#include "agent/config/config.h"
#include "agent/profiling/series.h"
#include "track/track.h"

/* A source of steps that the budget has dropped in one process. */
struct dropped_source {
    string_id name;
    struct presence presence;
};

struct target {
    const struct rule *rule;
    struct series *series;
    uint64_t attached_at;                  /* in the events' time */
    const struct tracked_process *process; /* NULL until its start has come through the events */
    bool has_allocator; /* in its present program; without one, a heap mode measures nothing */
    bool is_heap_in_process;
    bool is_heap_dropped, are_wait_stacks_dropped;
    uint64_t heap_interval; /* the mean bytes between samples, or 0 while that is not known */
    uint64_t gap_end;       /* when it last ran without some of its probes, or 0 */
    VECTOR(struct dropped_source) dropped_sources;
    /* Since `counted_from`, before which its coverage has been added to a series. */
    uint64_t counted_from;
    struct presence profiles[PROFILE_KIND_COUNT];
};

void target_deinit(struct target *target);

static inline bool target_has_heap(const struct target *target)
{
    return target->process->coverage.heap.precision != PRECISION_NONE && target->has_allocator;
}

/* Page faults stand in for a heap profile that the rule asks for, but that the process cannot give. */
static inline bool target_wants_growth(const struct target *target)
{
    return !target_has_heap(target) && target->rule->heap != RULE_HEAP_OFF;
}

/* For any signal but TRACED_STEPS. */
struct signal_state target_signal(const struct target *target, const struct track *track,
                                  enum traced_signal signal);

void target_start(struct target *target, const struct track *track, const struct tracked_process *process);
void target_set_allocator(struct target *target, const struct track *track, bool has_allocator);
void target_change(struct target *target, const struct track *track, const struct coverage_change *change);
void target_add_gap(struct target *target, const struct event *gap);
void target_add_block(struct target *target, const struct track *track, const struct block_fact *block);

/* The blocks that are known to be live. Start with a zeroed cursor. */
bool target_next_block(const struct target *target, const struct track *track, struct block_cursor *cursor,
                       struct block_fact *block);
/* Adds to its series what was measured since the last call. */
void target_report_coverage(struct target *target, const struct track *track);
