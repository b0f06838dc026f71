/*
 * Keeps what track has said of coverage, so that it can be asked which signal was on, how, in which process
 * and when.
 *
 * A question is always about some time. The filter selects a stretch of the trace and some threads, and a
 * process is *asked about* for the part of that stretch in which it had such a thread. A signal that was off
 * only at other times, or only in other processes, therefore takes nothing away from a figure. The exception
 * is a step or a wait that began while it was off, which may reach into any later time.
 */
#pragma once

#include "summary/results.h"

struct signal_key {
    enum traced_signal signal;
    string_id source; /* of TRACED_STEPS; 0 asks what holds for every source alike */
};

/* A stretch of time in which one signal of one process was traced in one way. */
struct covered_range {
    struct time_range time;
    enum precision precision;
    enum coverage_reason reason;
};

typedef VECTOR(struct covered_range) covered_ranges;

/* In order, and without holes, over the time for which the process is asked about. The caller frees it. */
covered_ranges history_ranges(const struct results *results, const struct process *process,
                              struct signal_key key);
struct extent history_extent_of_process(const struct results *results, const struct process *process,
                                        enum traced_signal signal);
struct extent history_extent_of_thread(const struct results *results, const struct thread *thread,
                                       enum traced_signal signal);

/* Of the steps of the kind's source. */
struct extent history_extent_of_kind(const struct results *results, const struct step_kind *kind);

/* Whether the signal was off for some of the time that was asked about. */
static inline bool extent_is_cut(const struct extent *extent)
{
    return extent->cut_processes || extent->absent_processes;
}

/* In one more process, the signal went off at this time. */
static inline void extent_add_cut(struct extent *extent, uint64_t time)
{
    extent->first_end = extent->cut_processes++ ? MIN(extent->first_end, time) : time;
    extent->last_end = MAX(extent->last_end, time);
}

/* The rest is for this folder only. */

void history_add_change(struct results *results, const struct tracked_process *process,
                        const struct coverage_change *change);
void history_add_gap(struct results *results, const struct tracked_process *process, struct time_range gap);
void history_add_source(struct results *results, string_id source);
/* Works out what is asked about, and the extents in `results->quality`. The heap's sums must be up to date.
 */
void history_refresh(struct results *results);
