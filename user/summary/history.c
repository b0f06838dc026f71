#include "summary/history.h"

#include "summary/task_sums.h"

enum {
    MAX_SOURCES = 256 /* more than a capture can have, so only a damaged trace reaches it */
};

void history_add_source(struct results *results, string_id source)
{
    vector_for_each(known, &results->quality.sources)
        if (known->name == source)
            return;
    if (source && results->quality.sources.count < MAX_SOURCES)
        vector_push(&results->quality.sources, (struct step_source){source});
}

void history_add_change(struct results *results, const struct tracked_process *process,
                        const struct coverage_change *change)
{
    history_add_source(results, change->source);
    vector_push(&process_sums_of(results, process)->coverage_changes, *change);
}

/* Gaps are told in the order of their ends, and may overlap. They are kept in order and apart. */
void history_add_gap(struct results *results, const struct tracked_process *process, struct time_range gap)
{
    results->quality.has_stray_gaps |= !process;
    if (!process)
        return;
    __auto_type gaps = &process_sums_of(results, process)->gaps;
    for (; gaps->count && vector_last(gaps)->until >= gap.from; gaps->count--)
        gap = (struct time_range){MIN(gap.from, vector_last(gaps)->from),
                                  MAX(gap.until, vector_last(gaps)->until)};
    vector_push(gaps, gap);
}

/* The ranges of one process */

static bool has_allocator(const struct process *process)
{
    return process->allocator || process->heap.allocations;
}

/* How the signal is traced until a change says otherwise. */
static struct covered_range first_state(const struct results *results, const struct process *process,
                                        enum traced_signal signal)
{
    const struct trace_coverage *coverage = results->quality.coverage;
    /* A heap is off at first. But its blocks show that it was traced, if the event that said so was lost. */
    bool is_off = signal == TRACED_HEAP && !process->heap.allocations;
    return (struct covered_range){.precision = is_off ? PRECISION_NONE : coverage->signals[signal].precision};
}

/* Only uprobes can be missing for a moment. The scheduler's hooks and the samplers serve every process. */
static bool is_probed(enum traced_signal signal)
{
    return signal == TRACED_HEAP || signal == TRACED_STEPS;
}

/* Adds a range in which the signal did not change, with the gaps cut out of it. */
static void add_range(covered_ranges *ranges, const struct process *process, enum traced_signal signal,
                      struct covered_range range)
{
    if (range.precision != PRECISION_NONE && is_probed(signal)) {
        vector_for_each(gap, &process->gaps) {
            struct time_range missing = {MAX(gap->from, range.time.from), MIN(gap->until, range.time.until)};
            if (missing.from >= missing.until)
                continue;
            if (missing.from > range.time.from)
                vector_push(ranges, (struct covered_range){
                                        {range.time.from, missing.from}, range.precision, range.reason});
            vector_push(ranges, (struct covered_range){missing, PRECISION_NONE, REASON_GAP});
            range.time.from = missing.until;
            if (missing.until == range.time.until)
                return;
        }
    }
    vector_push(ranges, range);
}

static covered_ranges ranges_during(const struct results *results, const struct process *process,
                                    struct signal_key key, struct time_range asked)
{
    covered_ranges ranges = {0};
    if (key.signal == TRACED_HEAP && !has_allocator(process) && results->info->heap_mode != HEAP_OFF) {
        vector_push(&ranges, (struct covered_range){asked, PRECISION_NONE, REASON_NO_ALLOCATOR});
        return ranges;
    }
    struct covered_range range = first_state(results, process, key.signal);
    range.time.from = asked.from;
    vector_for_each(change, &process->coverage_changes) {
        if (change->signal != key.signal || change->source != key.source || change->time > asked.until)
            continue;
        if (change->precision == range.precision && change->reason == range.reason)
            continue;
        range.time.until = change->time;
        if (range.time.until > range.time.from)
            add_range(&ranges, process, key.signal, range);
        range = (struct covered_range){{MAX(change->time, asked.from)}, change->precision, change->reason};
    }
    range.time.until = asked.until;
    add_range(&ranges, process, key.signal, range);
    return ranges;
}

covered_ranges history_ranges(const struct results *results, const struct process *process,
                              struct signal_key key)
{
    return process->is_asked_about ? ranges_during(results, process, key, process->asked)
                                   : (covered_ranges){0};
}

/* Extents */

/*
 * A step or a wait that began while its signal was off may last for any time after that came back, and is
 * never seen. Returns when it last came back before `time`, or 0.
 */
static uint64_t earlier_return(const struct process *process, struct signal_key key, uint64_t time)
{
    uint64_t last = 0;
    vector_for_each(change, &process->coverage_changes)
        if (key.signal != TRACED_HEAP && change->signal == key.signal && change->source == key.source &&
            change->precision != PRECISION_NONE && change->time <= time)
            last = change->time;
    return last;
}

static void add_process(struct extent *extent, const struct results *results, const struct process *process,
                        struct signal_key key, struct time_range asked)
{
    /* There is no heap to miss in a process without an allocator. If there may be, a warning says so. */
    if (key.signal == TRACED_HEAP && !has_allocator(process))
        return;
    covered_ranges ranges = ranges_during(results, process, key, asked);
    const struct covered_range *first_off = NULL;
    bool was_on = false, is_off = false;
    uint64_t off_time = 0, returned = earlier_return(process, key, asked.from);
    uint32_t breaks = 0;
    vector_for_each(range, &ranges) {
        if (range->reason == REASON_GAP) {
            extent->gap_time += range->time.until - range->time.from;
        } else if (range->precision == PRECISION_NONE) {
            first_off = first_off ?: range;
            off_time += range->time.until - range->time.from;
            breaks += !is_off;
            is_off = true;
        } else {
            returned = is_off ? range->time.from : returned;
            was_on = true;
            is_off = false;
            extent->is_sampled |= range->precision == PRECISION_SAMPLED;
        }
    }
    extent->processes++;
    extent->time += asked.until - asked.from;
    extent->is_measured |= was_on;
    extent->is_on |= !process->has_exited && vector_last(&ranges)->precision != PRECISION_NONE;
    if (was_on && (first_off || returned)) {
        extent_add_cut(extent, first_off ? first_off->time.from : asked.from);
        extent->has_resumed |= returned != 0;
        extent->last_return = MAX(extent->last_return, returned);
        extent->breaks += breaks;
        extent->off_time += off_time;
        extent->on_time += asked.until - asked.from - off_time;
    } else if (first_off) {
        extent->absent_processes++;
    }
    vector_free(&ranges);
    /* A gap may also lie before the process's start, if it was found late. */
    if (is_probed(key.signal))
        vector_for_each(gap, &process->gaps)
            extent->has_gaps |=
                gap->from <= asked.until && (gap->until >= asked.from || asked.from == process->start);
}

/* Whether `extent` lacks more than `other` does: it went off sooner, or in more processes. */
static bool is_worse(const struct extent *extent, const struct extent *other)
{
    if (extent->absent_processes != other->absent_processes)
        return extent->absent_processes > other->absent_processes;
    return extent->cut_processes && (!other->cut_processes || extent->first_end < other->first_end);
}

/* Under a filter on steps, nothing is known of a time in which those steps were not traced. */
static void narrow(struct extent *extent, const struct extent *steps)
{
    struct extent own = *extent;
    if (!is_worse(steps, &own))
        return;
    *extent = *steps;
    extent->is_measured = own.is_measured;
    extent->is_sampled = own.is_sampled;
    extent->has_gaps = own.has_gaps;
}

/* Of one process during `asked`; or, if both are NULL, of all that are asked about. */
static struct extent extent_of(const struct results *results, const struct process *process,
                               const struct time_range *asked, struct signal_key key)
{
    struct extent extent = {.has_gaps = results->quality.has_stray_gaps && is_probed(key.signal)};
    if (process)
        add_process(&extent, results, process, key, *asked);
    else
        vector_for_each(each, &results->processes)
            if ((*each)->is_asked_about)
                add_process(&extent, results, *each, key, (*each)->asked);
    return extent;
}

static struct extent selected_extent_of(const struct results *results, const struct process *process,
                                        const struct time_range *asked, enum traced_signal signal)
{
    struct extent extent = extent_of(results, process, asked, (struct signal_key){signal});
    bool has_selected = false, has_steps = false;
    vector_for_each(source, &results->quality.sources) {
        if (!source->is_filtered_on)
            continue;
        struct extent steps =
            extent_of(results, process, asked, (struct signal_key){TRACED_STEPS, source->name});
        narrow(&extent, &steps);
        has_selected = true;
        has_steps |= steps.is_measured;
    }
    extent.is_measured &= has_steps || !has_selected;
    return extent;
}

struct extent history_extent_of_process(const struct results *results, const struct process *process,
                                        enum traced_signal signal)
{
    return process->is_asked_about ? selected_extent_of(results, process, &process->asked, signal)
                                   : (struct extent){0};
}

/* The part of a task's life that the filter selects. Returns false if there is none. */
static bool selected_life(const struct results *results, uint64_t start, uint64_t end, bool has_exited,
                          struct time_range *life)
{
    *life = (struct time_range){MAX(start, results->begin), has_exited ? end : results->end};
    /* If the filter begins after the trace has ended, then `results->end` is that beginning too. */
    return life->from < life->until || (life->from == life->until && start >= results->begin);
}

/* Its live blocks may be freed after it has gone, so what matters to the heap may be more than its life. */
static bool selected_time_of(const struct results *results, const struct thread *thread, bool is_for_heap,
                             struct time_range *time)
{
    const struct process *process = thread->process;
    return is_for_heap && (thread->heap.live_bytes || (thread->heap.allocations && process->has_heap_resumed))
               ? selected_life(results, thread->start, process->end, process->has_exited, time)
               : selected_life(results, thread->start, thread->end, thread->has_exited, time);
}

struct extent history_extent_of_thread(const struct results *results, const struct thread *thread,
                                       enum traced_signal signal)
{
    struct time_range life;
    return selected_time_of(results, thread, signal == TRACED_HEAP, &life)
               ? selected_extent_of(results, thread->process, &life, signal)
               : (struct extent){0};
}

static void find_what_is_asked(struct results *results)
{
    bool is_by_thread = results->filter->threads.count;
    vector_for_each(entry, &results->processes) {
        struct process *process = *entry;
        process->is_asked_about =
            process->selected && !is_by_thread &&
            selected_life(results, process->start, process->end, process->has_exited, &process->asked);
    }
    for (size_t i = 0; is_by_thread && i < results->threads.count; i++) {
        const struct thread *thread = results->threads.items[i];
        struct process *process = results->processes.items[thread->process->index];
        struct time_range life;
        if (!thread->selected || !selected_time_of(results, thread, true, &life))
            continue;
        if (process->is_asked_about)
            life = (struct time_range){MIN(life.from, process->asked.from),
                                       MAX(life.until, process->asked.until)};
        process->asked = life;
        process->is_asked_about = true;
    }
}

struct extent history_extent_of_kind(const struct results *results, const struct step_kind *kind)
{
    vector_for_each(source, &results->quality.sources)
        if (source->name == kind->source)
            return source->extent;
    /* The work outside all steps depends on every source, and so may a kind whose source is not known. */
    return results->quality.extents[TRACED_STEPS];
}

static void refresh_steps(struct results *results)
{
    struct quality *quality = &results->quality;
    struct extent common = extent_of(results, NULL, NULL, (struct signal_key){TRACED_STEPS}), worst = common;
    vector_for_each(source, &quality->sources) {
        source->extent = quality->coverage->steps.dropped_at
                             ? extent_of(results, NULL, NULL, (struct signal_key){TRACED_STEPS, source->name})
                             : common;
        worst = is_worse(&source->extent, &worst) ? source->extent : worst;
    }
    quality->extents[TRACED_STEPS] = worst;
}

/* Kinds that never ran may match the filter too, so a source also counts if it has shown no kind at all. */
static void find_filtered_sources(struct results *results)
{
    if (!results->filter->steps.count || !results->quality.coverage->steps.dropped_at)
        return;
    vector_for_each(source, &results->quality.sources) {
        bool has_kind = false, has_selected = false;
        vector_for_each(kind, &results->kinds) {
            has_kind |= (*kind)->source == source->name;
            has_selected |= (*kind)->selected && (!(*kind)->source || (*kind)->source == source->name);
        }
        source->is_filtered_on = has_selected || !has_kind;
    }
}

/* Whether the heap was traced during any of the steps that the filter selects. */
static bool have_steps_any_heap(const struct results *results)
{
    vector_for_each(kind, &results->kinds)
        if ((*kind)->selected && (!(*kind)->count || (*kind)->with_any_heap))
            return true;
    return false;
}

void history_refresh(struct results *results)
{
    struct extent *extents = results->quality.extents, *heap = &extents[TRACED_HEAP];
    find_what_is_asked(results);
    find_filtered_sources(results);
    refresh_steps(results);
    for (enum traced_signal signal = 0; signal < TRACED_STEPS; signal++)
        extents[signal] = selected_extent_of(results, NULL, NULL, signal);
    /* A block is proof, even where it came at the very moment at which its probes went. */
    heap->is_measured =
        (heap->is_measured && have_steps_any_heap(results)) || results->heap.totals.allocations > 0;
    heap->is_sampled |= results->quality.coverage->has_weighted_blocks;
}
