#include "track/overhead.h"

#include <math.h>

/* The relative standard error of BPF's estimate, whose calibration has the caches to itself. */
#define TRAP_ERROR 0.15
/* The least of its CPU time that is taken for a program's own: a few instructions between two traps. */
#define LEAST_OWN_SHARE 0.005

/* Which of the three estimates is being made. */
struct assumptions {
    double deviations; /* of what was sampled or timed */
    double refilling;  /* a factor, since programs differ widely in how much they lose */
    double waking;     /* a hold ends with wake-ups that no clock of ours sees; they add this share to it */
    double crowding;   /* the power of the target's parallelism by which one thread's delay holds up others */
    double stalling;   /* a factor: those that wait for it go to sleep, and take time to wake */
    bool needs_neighbours; /* the target waits for the host's other work, as a server does for a local client
                            */
};

static const struct assumptions best = {0, 1, 0.25, 0.5, 1}, least = {-2, 0.4, 0, 0, 1},
                                most = {2, 4, 0.5, 1, 2.5, true};

static double clamp(double value, double low, double high)
{
    return fmin(fmax(value, low), high);
}

static double trap_share(const struct overhead_inputs *in, double deviations)
{
    double timed = fmin(in->traps / in->target_cpu, 1);
    if (!in->samples || !timed)
        return timed * (1 + deviations * TRAP_ERROR);
    double sampled = in->trap_samples / in->samples,
           timed_variance = pow(TRAP_ERROR * fmax(timed, sampled), 2);
    /* With one more sample on each side, none or all of them do not seem to be certain. */
    double smoothed = (in->trap_samples + 1) / (in->samples + 2);
    double sampled_variance = smoothed * (1 - smoothed) / in->samples;
    double weight = timed_variance / (timed_variance + sampled_variance);
    return timed + weight * (sampled - timed) + deviations * sqrt(weight * sampled_variance);
}

static double own_cpu_time(const struct overhead_inputs *in, const struct assumptions *assumed)
{
    double in_library = fmax(in->library_samples + assumed->deviations * sqrt(in->library_samples), 0);
    double ours = trap_share(in, assumed->deviations) + in_library / fmax(in->samples, 1) +
                  in->hooks * (1 + assumed->deviations * TRAP_ERROR) / in->target_cpu;
    double between = in->target_cpu * clamp(1 - ours, LEAST_OWN_SHARE, 1);
    /* The calibration runs through much code. A tight loop has little to refill, and loses a quarter as much.
     */
    double footprint = 0.25 + 0.75 * pow(in->spread, 4);
    return overhead_own_time(between, in->refilling * footprint * assumed->refilling);
}

/* What heapstep's own threads took from the target's. */
static double crowding_time(const struct overhead_inputs *in, const struct assumptions *assumed)
{
    double others = fmax(in->machine_busy - in->tracer_cpu, in->target_cpu);
    double idle_cpus = in->cpu_count - others / in->wall;
    if (assumed->needs_neighbours) {
        /* A server, its client and heapstep work at the same moments, however idle the CPUs are in between.
         */
        double busy_at_once = fmax(in->target_cpu / in->wall, 1) * fmin(others / in->target_cpu, 2);
        return in->tracer_cpu * clamp(2 - 2 * fmin(idle_cpus, in->cpu_count - busy_at_once), 0, 1);
    }
    return in->tracer_cpu * clamp(1 - idle_cpus, 0, 1) * in->target_cpu / others;
}

/*
 * Parallel work lasts as long as its slowest thread, which may have had more than its share of the probes. If
 * it comes in bursts, they took less than the wall time: at the least, the CPU time shared among the busy
 * threads.
 */
static double slowdown_of_worst_hit_thread(const struct overhead_inputs *in,
                                           const struct assumptions *assumed, double added)
{
    double counted = in->traps + in->hooks + in->refilling;
    if (!counted)
        return 0;
    double width = fmax(fmin(in->busy_threads, in->cpu_count), 1);
    double span = fmin(in->wall, in->target_cpu / pow(width, assumed->crowding));
    double delay = in->busiest * added / counted * pow(assumed->stalling, fmin(width - 1, 1));
    delay = fmin(delay, span * 0.6);
    return delay / (span - delay);
}

static double percent_assuming(const struct overhead_inputs *in, const struct assumptions *assumed)
{
    double own = own_cpu_time(in, assumed), added = in->target_cpu - own;
    double slowdown = added / own;
    if (in->wall <= 0)
        return 100 * slowdown;
    slowdown = fmax(slowdown, slowdown_of_worst_hit_thread(in, assumed, added));
    double parallelism = fmax(in->target_cpu / in->wall, 1);
    if (in->cpu_count)
        slowdown += crowding_time(in, assumed) / own * pow(parallelism, assumed->crowding);
    /* A hold also delays a command that mostly sleeps, but that is little against the time that it sleeps. */
    double held = in->held * (1 + assumed->waking);
    return 100 * (slowdown + held / fmax(own, in->wall - held - added));
}

struct overhead overhead_estimate(const struct overhead_inputs *totals)
{
    double percent = percent_assuming(totals, &best);
    return (struct overhead){percent, fmin(percent_assuming(totals, &least), percent),
                             fmax(percent_assuming(totals, &most), percent)};
}
