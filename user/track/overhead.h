/*
 * Estimates how much longer the target took than it would have untraced. It is a pure function of totals.
 *
 * That is the time which tracing added, over the target's own. The first has four parts:
 *
 *   Traps      BPF times some of its runs and adds a calibrated cost for the kernel's part. The CPU samples
 *              that fall in a trap measure the same thing independently. Each is weighted by its precision:
 *              samples are too few when traps are rare, and the calibration too rough when they take nearly
 *              all the time, since the target's own is then a small difference between large numbers.
 *   Refilling  A trap empties the processor's pipeline and predictors, so the code after it runs slowly until
 *              they are full again. That time looks like the program's own, and only calibration tells of it.
 *   Holds      A thread waits for its probes.
 *   Crowding   With no CPU idle, the time that heapstep itself uses is taken from the target.
 *
 * None of these is known exactly, so the estimate is made three times: with the best guess of each, with each
 * at its least, and with each at its most.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Since the trace began. Times are nanoseconds. */
struct overhead_inputs {
    double wall, cpu_count;
    double target_cpu; /* which includes the next three */
    double traps;      /* as BPF estimates them */
    double hooks;      /* the scheduler's and the samplers', which run where no sample can fall */
    double refilling;  /* if the code between two traps were always long enough to refill all */
    double busiest;    /* the most of those three that any one thread has had */
    double held, tracer_cpu, machine_busy;
    /* CPU samples: all, those in a trap, and those in the preload library. */
    double samples, trap_samples, library_samples;
    /* The chance that two of the other samples lie in different code: near 0 for a tight loop, and 1 at most.
     */
    double spread;
    double busy_threads; /* one over the chance that two of them are of the same thread */
};

/* Percentages of the time that the target would have taken. */
struct overhead {
    double percent, low, high;
};

/* The target must have had some CPU time. */
struct overhead overhead_estimate(const struct overhead_inputs *totals);

/*
 * The program's own share of the time `between` traps. Code that runs only briefly there is slow throughout,
 * and loses less than the whole of `refilling`; the longer it runs, the nearer it comes to losing all of it.
 */
static inline double overhead_own_time(double between, double refilling)
{
    return between * between / (between + refilling);
}
