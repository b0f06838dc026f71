#include "figures/trust.h"

#include "base/clock.h"
#include "figures/number_text.h"
#include "summary/quality.h"

char *trust_target(const struct results *results)
{
    const struct process *first = NULL, *busiest = NULL;
    size_t count = 0;
    vector_for_each(entry, &results->processes) {
        const struct process *process = *entry;
        if (!process->selected)
            continue;
        count++;
        first = first ? first : process;
        if (process->allocator && (!busiest || process->heap.allocations > busiest->heap.allocations))
            busiest = process;
    }
    struct formatted length = format_duration(results->end - results->begin);
    if (!first)
        return xasprintf("No process, %s", length.text);
    AUTO_FREE char *others =
        count > 1 ? xasprintf(" and %s more process%s", COUNT(count - 1), count > 2 ? "es" : "")
                  : xstrdup("");
    struct formatted killer = quality_killer_of(first);
    return xasprintf("%.40s (pid %u%s%s)%s, %s%s%.60s", catalog_string(results->catalog, first->name),
                     first->pid, *killer.text ? ", killed by " : "", killer.text, others, length.text,
                     busiest ? ", " : "",
                     busiest ? catalog_string(results->catalog, busiest->allocator) : "");
}

/* Adds to a list of what is missing, if anything is missing of this signal. */
static void list_shortfall(char **list, const char *what, struct figure_coverage coverage)
{
    AUTO_FREE char *part = coverage.is_cut ? coverage_text(&coverage) : NULL;
    bool is_off = !coverage.is_measured && coverage.extent.absent_processes;
    if (!part && !is_off && !coverage.flaw && !coverage.has_losses)
        return;
    AUTO_FREE char *earlier = *list;
    *list = xasprintf("%s%s%.80s %s", earlier ?: "", earlier ? ", " : "", what,
                      part     ? part
                      : is_off ? "not measured"
                               : "incomplete");
}

/* The heap aside, and what the user switched off. NULL if nothing is missing. */
static char *other_shortfalls(const struct results *results)
{
    const struct quality *quality = &results->quality;
    char *list = NULL;
    vector_for_each(source, &quality->sources) {
        AUTO_FREE char *what = xasprintf("steps of %s", catalog_string(results->catalog, source->name));
        struct figure_coverage coverage = coverage_of_source(results, source);
        coverage.has_losses = false; /* as that is said once, for all of them */
        list_shortfall(&list, what, coverage);
    }
    if (quality->coverage->steps.has_losses && (quality->sources.count || results->kinds.count > 1))
        list_shortfall(&list, "steps", (struct figure_coverage){.has_losses = true});
    if (quality->coverage->sched.precision != PRECISION_NONE)
        list_shortfall(&list, "scheduler", coverage_of(results, SIGNAL_WAITS));
    if (quality->coverage->cpu.precision != PRECISION_NONE)
        list_shortfall(&list, "CPU samples", coverage_of(results, SIGNAL_CPU));
    return list;
}

static char *heap_exactness(const struct results *results)
{
    struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
    AUTO_FREE char *part = coverage_text(&heap);
    if (!heap.is_measured)
        return xstrdup("Heap not measured");
    if (part)
        return xasprintf("%s: heap %s", heap.is_sampled ? "Sampled, and incomplete" : "Not exact", part);
    if (heap.is_sampled)
        return xstrdup(coverage_is_partial(&heap) ? "Sampled, and incomplete"
                                                  : "Sampled: heap figures are estimates");
    if (!results->quality.exact)
        return xstrdup("Not exact");
    return xstrdup(heap.has_unseen ? "Exact for the probed allocator only" : "Exact");
}

static char *exactness(const struct results *results)
{
    AUTO_FREE char *others = other_shortfalls(results);
    if (!others)
        return heap_exactness(results);
    if (results->quality.exact && !results->quality.heap_unseen)
        return xasprintf("Not exact, but for the heap: %s", others);
    AUTO_FREE char *heap = heap_exactness(results);
    return xasprintf("%s; %s", heap, others);
}

/* More digits than two would claim more than is known. */
static struct formatted rough(double percent)
{
    double unit = pow(10, fmax(floor(log10(fmax(percent, 1))) - 1, 0));
    return format_count(nearest_count(round(percent / unit) * unit));
}

static char *overhead(const struct tracing_cost *cost)
{
    const struct overhead *estimate = &cost->overhead;
    double percent = estimate->percent;
    if (!cost->has_overhead)
        return xstrdup("overhead unknown");
    if (!cost->has_parts)
        return xasprintf("overhead at least %s%%", rough(estimate->low).text);
    /* Within a factor of 1.5, or 5 points, one number says enough. */
    if (estimate->low >= fmin(percent / 1.5, percent - 5) &&
        estimate->high <= fmax(percent * 1.5, percent + 5))
        return percent < 1 ? xstrdup("overhead under 1%")
                           : xasprintf("overhead about %s%%", rough(percent).text);
    /* When the program's own time may be next to nothing, the upper end is too large to mean anything. */
    if (estimate->high > 10 * percent)
        return xasprintf("overhead about %s%% (%s%% or more)", rough(percent).text,
                         rough(estimate->low).text);
    return xasprintf("overhead about %s%% (%s%% to %s%%)", rough(percent).text, rough(estimate->low).text,
                     rough(estimate->high).text);
}

/* The kernel counts stolen time in ticks of 10 ms, so a small amount is only rounding, and is not shown. */
static char *stolen_time(const struct tracing_cost *cost)
{
    if (cost->machine_stolen_ns < 50 * NS_PER_MS || cost->machine_stolen_ns < cost->machine_busy_ns / 50)
        return xstrdup("");
    return xasprintf("; the hypervisor took %s of CPU time",
                     PERCENT(cost->machine_stolen_ns, cost->machine_busy_ns));
}

/* What needs no sums. */
static char *losses_and_cost(const struct trace_coverage *coverage, const struct tracing_cost *cost)
{
    uint64_t lost = coverage_lost_events(coverage);
    AUTO_FREE char *slowdown = overhead(cost);
    AUTO_FREE char *held =
        cost->paused_ns ? xasprintf("; held for %s", DURATION(cost->paused_ns)) : xstrdup("");
    AUTO_FREE char *stolen = stolen_time(cost);
    return xasprintf("%s event%s lost; %s%s%s", COUNT(lost), PLURAL(lost), slowdown, held, stolen);
}

char *trust_sentence(const struct results *results)
{
    const struct quality *quality = &results->quality;
    AUTO_FREE char *exact = exactness(results);
    AUTO_FREE char *cost = losses_and_cost(quality->coverage, quality->cost);
    AUTO_FREE char *stacks =
        quality->truncated_stacks * 100 > quality->stacks
            ? xasprintf("; %s of stacks cut short", PERCENT(quality->truncated_stacks, quality->stacks))
            : xstrdup("");
    return xasprintf("%s; %s%s%s", exact, cost, stacks,
                     quality->cut_short ? "; the command ran on, untraced" : "");
}

char *trust_sentence_of_stream(const struct track *track)
{
    const struct trace_coverage *coverage = track_coverage(track);
    bool is_whole = !coverage->gaps && coverage->end_reason != END_FAILURE && !coverage->flaw_count;
    for (size_t i = 0; i < ARRAY_SIZE(coverage->signals); i++)
        is_whole &= !coverage->signals[i].has_losses && !coverage->signals[i].dropped_at;
    const char *exact = !coverage_has_any_heap(coverage) ? "Heap not measured"
                        : coverage->heap.precision == PRECISION_SAMPLED
                            ? "Sampled: heap figures are estimates"
                        : is_whole ? "Exact"
                                   : "Not exact";
    AUTO_FREE char *cost = losses_and_cost(coverage, track_cost(track));
    return xasprintf("%s%s; %s", exact, is_whole ? "" : "; the lines above say what is missing", cost);
}

bool trust_is_whole(const struct results *results)
{
    struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
    AUTO_FREE char *others = other_shortfalls(results);
    return !others && !results->quality.cut_short &&
           (results->quality.exact ? !heap.has_unseen : results->info->heap_mode == HEAP_OFF);
}
