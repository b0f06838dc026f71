/*
 * What a figure covers. Each figure rests on one signal, which is a family of events that can be traced or
 * not, independently of the others. An output never decides for itself how much of a signal the trace holds:
 * it asks here, for the same processes and time as the figure is about.
 *
 * A figure can fall short in two ways. It is *cut* if its signal was off for a known part of that time, and
 * an output then says which part, next to the figure. It has *holes* if events are missing here and there,
 * which the first line and the warnings of every output say.
 */
#pragma once

#include "summary/results.h"

enum figure_signal {
    SIGNAL_HEAP,  /* allocations and frees */
    SIGNAL_STEPS, /* the begins and ends of steps */
    SIGNAL_SCHED, /* every context switch, which it takes to split a thread's time by state */
    SIGNAL_WAITS, /* at least a sample of the waits, which is enough to show where threads block */
    SIGNAL_CPU,   /* CPU samples */
    SIGNAL_FAULTS /* samples of page faults */
};

/* As `quality.coverage` in the JSON has them. */
extern const char *const figure_signal_names[];

struct figure_coverage {
    enum figure_signal signal;
    bool is_measured;
    bool is_sampled; /* its figures are estimates */
    bool is_cut;
    bool has_losses, has_gaps;    /* the two kinds of hole */
    bool has_unseen;              /* resident memory grew by much more than the probed allocator handed out */
    const struct step_flaw *flaw; /* the worst that a warning has said against these steps, or NULL */
    bool has_partial_steps;       /* it is of a kind whose steps are themselves cut or flawed */
    struct extent extent;
    uint64_t steps,
        covered_steps; /* of a kind that is cut: all that ended, and those with the whole signal */
    uint64_t interval; /* of a sampled heap: the mean bytes between samples, or 0 if unknown */
};

/* Of everything that the filter selects. */
struct figure_coverage coverage_of(const struct results *results, enum figure_signal signal);
/* A kind's figures all rest on its SIGNAL_STEPS too, so an output also says what that covers. */
struct figure_coverage coverage_of_kind(const struct results *results, enum figure_signal signal,
                                        const struct step_kind *kind);
struct figure_coverage coverage_of_source(const struct results *results, const struct step_source *source);
struct figure_coverage coverage_of_process(const struct results *results, enum figure_signal signal,
                                           const struct process *process);
struct figure_coverage coverage_of_thread(const struct results *results, enum figure_signal signal,
                                          const struct thread *thread);
/* Of one step that has ended, for SIGNAL_HEAP or SIGNAL_SCHED. A part of a step counts as none of it. */
struct figure_coverage coverage_of_step(const struct results *results, enum figure_signal signal,
                                        const struct step *step);

static inline bool signal_is_measured(const struct results *results, enum figure_signal signal)
{
    return coverage_of(results, signal).is_measured;
}

/* Whether anything is known to be missing from it. */
static inline bool coverage_is_partial(const struct figure_coverage *coverage)
{
    return coverage->is_cut || coverage->has_losses || coverage->has_gaps || coverage->flaw;
}

/*
 * Which part one that is cut covers, such as "until 237 ms in 2 of 5 processes". If the part is not a matter
 * of time, as with a step that is partly inlined, it says that instead. NULL if there is nothing to say. The
 * caller frees it.
 */
char *coverage_text(const struct figure_coverage *coverage);
/* The same with the name of the signal before it, such as "Heap until 237 ms". */
char *coverage_sentence(const struct figure_coverage *coverage);
