#include "agent/profiling/series.h"

#include "abi/wait_sampling.h"
#include "base/clock.h"
#include "base/estimate.h"

struct series *series_acquire(struct series_set *set, struct labels labels)
{
    vector_for_each(series, &set->list) {
        if (labels_equal(&(*series)->labels, &labels)) {
            labels_free(&labels);
            (*series)->users++;
            return *series;
        }
    }
    struct series *series = NEW(struct series);
    series->labels = labels;
    series->users = 1;
    series->service = stats_acquire_service(set->stats, labels_get(&labels, LABEL_SERVICE));
    for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        series->samples[kind] = TABLE_OF(struct profile_sample);
    vector_push(&set->list, series);
    return series;
}

void series_release(struct series *series)
{
    series->users--;
}

static void destroy(struct series *series)
{
    for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
        table_free(&series->samples[kind]);
    interval_coverage_clear(&series->coverage);
    stats_release_service(series->service, clock_now_ns());
    labels_free(&series->labels);
    free(series);
}

void series_sweep(struct series_set *set)
{
    size_t kept = 0;
    vector_for_each(series, &set->list) {
        bool is_needed = (*series)->users;
        for (size_t kind = 0; kind < PROFILE_KIND_COUNT; kind++)
            is_needed |= (*series)->samples[kind].count != 0;
        if (is_needed)
            set->list.items[kept++] = *series;
        else
            destroy(*series);
    }
    set->list.count = kept;
}

void series_set_deinit(struct series_set *set)
{
    vector_for_each(series, &set->list)
        destroy(*series);
    vector_free(&set->list);
}

void series_add(struct series *series, const struct draw *draw, size_t value, double amount)
{
    struct profile_sample *sample =
        table_insert(&series->samples[draw->kind], (uint64_t)draw->stack << 32 | draw->step, NULL);
    sample->stack = draw->stack;
    sample->step = draw->step;
    sample->values[value] += amount;
    series->variances[draw->kind][value] += estimate_variance(amount, draw->count);
    if (draw->kind == PROFILE_OFF_CPU && draw->count > 1)
        series->waits.drawn_ns += amount;
}

/*
 * The waits that were sure to be recorded say nothing of those that were missed. If none was drawn by chance,
 * some may still have been missed, and one more draw is then taken to stand for the time between two.
 */
static double error_of_waits(const struct series *series)
{
    double variance = series->variances[PROFILE_OFF_CPU][0];
    double unit = variance > 0 ? variance / series->waits.drawn_ns : 0;
    return estimate_error(MAX(variance, series->waits.known_variance),
                          MAX(unit, (double)LEAST_DRAW_SPACING_US * NS_PER_US));
}

static void set_errors(const struct series *series, struct profile *profile)
{
    const double *variances = series->variances[profile->kind];
    double totals[PROFILE_MAX_VALUES] = {0};
    vector_for_each(sample, &profile->samples)
        for (size_t i = 0; i < PROFILE_MAX_VALUES; i++)
            totals[i] += sample->values[i];
    if (profile->kind == PROFILE_OFF_CPU) {
        profile->errors[0] = profile->period > 1 ? error_of_waits(series) : 0;
        return;
    }
    if (profile->kind != PROFILE_HEAP) {
        profile->errors[0] = variances[0] > 0 ? estimate_error(variances[0], variances[0] / totals[0]) : 0;
        return;
    }
    /* The blocks that were missed are taken to be as large as the others, or of one byte if there are none.
     */
    double interval = (double)series->coverage.heap_interval;
    for (size_t objects = HEAP_ALLOC_OBJECTS; objects < PROFILE_MAX_VALUES; objects += 2) {
        size_t space = objects + 1;
        double mean_size = totals[objects] > 0 ? MAX(totals[space] / totals[objects], 1) : 1;
        profile->errors[objects] = estimate_error(variances[objects], interval / mean_size);
        profile->errors[space] = estimate_error(variances[space], interval);
    }
}

void series_drain(struct series *series, const struct trace_info *info, uint64_t start, struct batch *batch)
{
    const uint64_t periods[PROFILE_KIND_COUNT] = {[PROFILE_CPU] = info->sample_period_ns,
                                                  [PROFILE_OFF_CPU] = info->sched_period,
                                                  [PROFILE_HEAP] = series->heap_interval,
                                                  [PROFILE_GROWTH] =
                                                      (uint64_t)info->fault_period * info->page_size};
    for (enum profile_kind kind = 0; kind < PROFILE_KIND_COUNT; kind++) {
        struct profile profile = {.kind = kind, .labels = &series->labels, .period = (int64_t)periods[kind]};
        table_for_each(struct profile_sample, sample, &series->samples[kind])
            vector_push(&profile.samples, *sample);
        table_free(&series->samples[kind]);
        if (!profile.samples.count)
            continue;
        set_errors(series, &profile);
        interval_coverage_describe(&series->coverage, batch, start, &profile);
        vector_push(&batch->profiles, profile);
    }
    memset(series->variances, 0, sizeof(series->variances));
    series->waits = (struct wait_sums){0};
    interval_coverage_clear(&series->coverage);
}
