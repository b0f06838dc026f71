#include "report/metrics.h"

#include <math.h>

#include "report/page.h"

enum metric_id {
    ALLOCATIONS,
    ALLOCATED_BYTES,
    LIVE_BYTES,
    PEAK_BYTES,
    RUNNABLE_P99,
    STEP_COUNT,
    ABNORMAL,
    WALL,
    ON_CPU,
    RUNNABLE,
    BLOCKED,
    STOPPED,
    P50,
    P90,
    P99,
    LONGEST,
    PAGE_FAULTS,
    RESIDENT_GROWTH,
};

const struct metric trace_metrics[] = {
    {"allocations", UNIT_COUNT, FROM_HEAP, ALLOCATIONS},
    {"allocated_bytes", UNIT_BYTES, FROM_HEAP, ALLOCATED_BYTES},
    {"peak_bytes", UNIT_BYTES, FROM_HEAP, PEAK_BYTES},
    {"live_bytes", UNIT_BYTES, FROM_HEAP, LIVE_BYTES},
    {"runnable_p99_ns", UNIT_NS, FROM_SCHED, RUNNABLE_P99},
    {NULL},
};

const struct metric step_metrics[] = {
    {"count", UNIT_COUNT, FROM_STEPS, STEP_COUNT},
    {"abnormal", UNIT_COUNT, FROM_STEPS, ABNORMAL},
    {"wall_ns", UNIT_NS, FROM_STEPS, WALL},
    {"on_cpu_ns", UNIT_NS, FROM_STEPS | FROM_SCHED, ON_CPU},
    {"runnable_ns", UNIT_NS, FROM_STEPS | FROM_SCHED, RUNNABLE},
    {"blocked_ns", UNIT_NS, FROM_STEPS | FROM_SCHED, BLOCKED},
    {"stopped_ns", UNIT_NS, FROM_STEPS | FROM_SCHED, STOPPED},
    {"p50_ns", UNIT_NS, FROM_STEPS, P50},
    {"p90_ns", UNIT_NS, FROM_STEPS, P90},
    {"p99_ns", UNIT_NS, FROM_STEPS, P99},
    {"max_ns", UNIT_NS, FROM_STEPS, LONGEST},
    {"page_faults", UNIT_COUNT, FROM_STEPS, PAGE_FAULTS},
    {"resident_growth_bytes", UNIT_BYTES, FROM_STEPS, RESIDENT_GROWTH},
    {"allocations", UNIT_COUNT, FROM_STEPS | FROM_HEAP, ALLOCATIONS},
    {"allocated_bytes", UNIT_BYTES, FROM_STEPS | FROM_HEAP, ALLOCATED_BYTES},
    {"live_bytes", UNIT_BYTES, FROM_STEPS | FROM_HEAP, LIVE_BYTES},
    {NULL},
};

static double percentile(const struct distribution *distribution, double percent)
{
    return distribution->count ? (double)distribution_percentile(distribution, percent) : NAN;
}

static double step_value(enum metric_id id, const struct step_kind *kind)
{
    switch (id) {
    case STEP_COUNT:
        return (double)kind->count;
    case ABNORMAL:
        return (double)kind->abnormal;
    case WALL:
        return (double)times_wall(&kind->times);
    case ON_CPU:
        return (double)kind->times.on_cpu;
    case RUNNABLE:
        return (double)kind->times.runnable;
    case BLOCKED:
        return (double)kind->times.blocked;
    case STOPPED:
        return (double)kind->times.stopped;
    case P50:
        return percentile(&kind->durations, 50);
    case P90:
        return percentile(&kind->durations, 90);
    case P99:
        return percentile(&kind->durations, 99);
    case LONGEST:
        return percentile(&kind->durations, 100);
    case PAGE_FAULTS:
        return kind->has_counters ? (double)kind->page_faults : NAN;
    default:
        return kind->has_counters ? (double)kind->resident_growth_kib * 1024 : NAN;
    }
}

double metric_value(const struct metric *metric, const struct results *results, const struct step_kind *kind)
{
    if (((metric->sources & FROM_HEAP) && !results->quality.has_heap) ||
        ((metric->sources & FROM_SCHED) && (!results->quality.has_sched || (kind && kind->times.unknown))))
        return NAN;
    const struct heap_totals *heap = kind ? &kind->heap : &results->heap.totals;
    switch (metric->id) {
    case ALLOCATIONS:
        return round(heap->allocations);
    case ALLOCATED_BYTES:
        return (double)heap->allocated_bytes;
    case LIVE_BYTES:
        return (double)heap->live_bytes;
    case PEAK_BYTES:
        return (double)results->heap.peak_bytes;
    case RUNNABLE_P99:
        return percentile(&results->run_queue_delays, 99);
    default:
        return kind ? step_value(metric->id, kind) : NAN;
    }
}

struct formatted metric_format(enum metric_unit unit, double value)
{
    if (isnan(value))
        return (struct formatted){"-"};
    if (unit == UNIT_BYTES)
        return format_size(value);
    return unit == UNIT_NS ? format_duration(whole(value)) : format_count(whole(value));
}

struct formatted metric_format_change(enum metric_unit unit, double change)
{
    struct formatted result;
    snprintf(result.text, sizeof(result.text), "%s%.30s",
             change > 0   ? "+"
             : change < 0 ? "-"
                          : "",
             metric_format(unit, fabs(change)).text);
    return result;
}

struct formatted metric_format_ratio(double before, double after)
{
    struct formatted result = {""};
    if (before > 0 && !isnan(after) && after != before)
        snprintf(result.text, sizeof(result.text), "%+.1f%%", 100 * (after - before) / before);
    return result;
}

static int by_wall(const void *left, const void *right)
{
    const struct step_kind *a = *(const struct step_kind *const *)left,
                           *b = *(const struct step_kind *const *)right;
    int order = COMPARE(times_wall(&b->times), times_wall(&a->times));
    return order ? order : COMPARE(a->index, b->index);
}

kind_list kinds_by_wall(const struct results *results)
{
    kind_list kinds = {0};
    vector_for_each(kind, &results->kinds)
        if ((*kind)->selected)
            vector_push(&kinds, *kind);
    vector_sort(&kinds, by_wall);
    return kinds;
}

const struct step_kind *kind_find(const struct results *results, const char *name)
{
    vector_for_each(kind, &results->kinds)
        if ((*kind)->selected && strcmp((*kind)->name, name) == 0)
            return *kind;
    return NULL;
}
