/*
 * What was measured: which signal was on, how, for which process, and when that changed. A figure means
 * something only within its signal's coverage, so every output reads these structs, and none works them out
 * again from events. Track shows them as const views, and is the only caller of the functions that change
 * them. It keeps only the present; observers are told of each change, and summary/history.h keeps those.
 */
#pragma once

#include "event/event.h"
#include "event/precision.h"

enum {
    GAP_CAUSE_COUNT = GAP_NOT_PROBED + 1,
    MAX_STEP_FLAWS = 128
};

/* A family of events that can be on or off in one process. Each source of steps is one of its own. */
enum traced_signal {
    TRACED_HEAP,
    TRACED_SCHED,
    TRACED_CPU,
    TRACED_FAULTS,
    TRACED_STEPS
};

enum {
    TRACED_SIGNAL_COUNT = TRACED_STEPS + 1
};

/* Why a signal was traced as it was. */
enum coverage_reason {
    REASON_AS_ASKED,
    REASON_BUDGET,
    REASON_GAP,
    REASON_NO_ALLOCATOR,
    REASON_UNAVAILABLE /* the process cannot be traced in the way that was asked for */
};

/* From `time` on, one signal of one process is traced with this precision. */
struct coverage_change {
    uint64_t time;
    enum traced_signal signal;
    string_id source; /* TRACED_STEPS */
    enum precision precision;
    enum coverage_reason reason;
};

/* Something that a warning has said against the steps of one source, or of one of its kinds. */
struct step_flaw {
    string_id text, source;
    string_id kind; /* 0 for all of them */
    bool is_wrong;  /* if false, some steps are only missing */
};

/* The longest of a source's steps that began before tracing, and whose kinds were therefore never seen. */
struct unknown_step {
    string_id source;
    uint64_t length; /* the least that it took */
};

/* One signal of one process, as it is now. */
struct process_signal {
    enum precision precision;
    uint64_t began_at; /* when it last went from off to on */
    uint64_t ended_at; /* when it last went from on to off, or 0; for waits, 0 again once they are back */
};

struct process_coverage {
    struct process_signal heap, sched;
    enum heap_mode heap_mode; /* which also tells how the allocator's calls are caught */
    string_id allocator;      /* 0 until one is found */
    bool was_heap_in_process; /* when it was last on */
    bool is_heap_dropped;     /* by the budget */
    bool has_heap_resumed;    /* after that, so the blocks from before were forgotten */
};

/* One signal over all selected processes, from the start until now. */
struct trace_signal {
    enum precision precision; /* the lowest with which it gave any figures */
    bool has_losses;          /* some events were missed, and nothing tells in which process or when */
    /* When the overhead budget first lowered its precision, and first turned it off, in any process; or 0. */
    uint64_t thinned_at, dropped_at;
};

struct trace_coverage {
    union {
        struct {
            struct trace_signal heap, sched, cpu, faults, steps;
        };
        struct trace_signal signals[TRACED_SIGNAL_COUNT]; /* by enum traced_signal */
    };
    enum heap_mode heap_mode; /* the least exact that gave heap figures */
    uint64_t heap_interval;   /* the largest mean of the bytes between samples; 0 if none is known */
    bool is_heap_asked_for;
    bool is_heap_in_process; /* in any process, at any time */
    bool has_hooks;          /* likewise, but the preload library does not count */
    bool has_allocator;      /* without one, a heap mode measures nothing */
    uint64_t budget_cuts;    /* how often a signal of a process was thinned or dropped */

    /* What was missed, as capture reported it. */
    uint64_t lost[LOSS_CAUSE_COUNT];
    uint64_t last_lost_at[LOSS_CAUSE_COUNT]; /* when that was last reported, which is after it happened */
    uint64_t gaps, gaps_by_cause[GAP_CAUSE_COUNT], gap_time;
    bool has_heap_warning; /* a warning has said why the heap is incomplete */
    struct step_flaw flaws[MAX_STEP_FLAWS];
    uint32_t flaw_count;
    struct unknown_step unknown_steps[MAX_STEP_FLAWS]; /* those not in use have no length */
    /* What was missed, as later events revealed it. */
    uint64_t missed_frees;    /* an address was handed out again while its block was live */
    uint64_t missed_switches; /* a thread turned up in another state than its last event left it in */

    bool has_end; /* EVENT_END has come */
    enum end_reason end_reason;

    /* What `heap` and `heap_mode` are derived from. */
    enum heap_mode announced_heap_mode;
    bool has_blocks, has_weighted_blocks; /* among those that the filter selected */
};

/* Whether the process's allocations are being seen at this moment. */
static inline bool coverage_has_heap(const struct process_coverage *process)
{
    return process->heap.precision != PRECISION_NONE && process->allocator;
}

/* Those with a stack that was lost still count, so they are not among these. */
uint64_t coverage_lost_events(const struct trace_coverage *trace);

/* Whether those of any process were seen at any time. */
static inline bool coverage_has_any_heap(const struct trace_coverage *trace)
{
    return trace->heap.precision != PRECISION_NONE && trace->has_allocator;
}

void coverage_start(struct trace_coverage *trace, const struct trace_info *info);
/* That of a new process, which has no heap until EVENT_HEAP_MODE says so. */
struct process_coverage coverage_of_new_process(const struct trace_coverage *trace);

/* These return what has changed. */
struct coverage_change coverage_set_heap_mode(struct trace_coverage *trace, struct process_coverage *process,
                                              const struct event *event, uint64_t now);
struct coverage_change coverage_end_sched(struct trace_coverage *trace, struct process_coverage *process,
                                          uint64_t now);
struct coverage_change coverage_end_steps(struct trace_coverage *trace, string_id source, uint64_t now);
struct coverage_change coverage_resume_sched(const struct trace_coverage *trace,
                                             struct process_coverage *process, uint64_t now);
void coverage_set_allocator(struct trace_coverage *trace, struct process_coverage *process, string_id name);
void coverage_add_loss(struct trace_coverage *trace, const struct event *event, uint64_t now);
void coverage_add_gap(struct trace_coverage *trace, const struct event *event);
void coverage_add_warning(struct trace_coverage *trace, const struct event *event);
void coverage_add_unknown_step(struct trace_coverage *trace, string_id source, uint64_t length);
/* A `source` of 0 stands for any. */
uint64_t coverage_longest_unknown_step(const struct trace_coverage *trace, string_id source);
void coverage_end_trace(struct trace_coverage *trace, const struct event *event);

/*
 * A block shows that the heap is traced, and its weight shows how, even if the event that said so was lost.
 */
void coverage_add_block(struct trace_coverage *trace, uint64_t size, uint64_t weight);
void coverage_add_missed_free(struct trace_coverage *trace);
void coverage_add_missed_switch(struct trace_coverage *trace);
