#include "agent/profiling/profile.h"

#include <inttypes.h>
#include <math.h>

#include "agent/profiling/sentences.h"
#include "base/table.h"
#include "base/units.h"

const struct profile_format profile_formats[PROFILE_KIND_COUNT] = {
    [PROFILE_CPU] = {"cpu", "process_cpu", {"cpu", "nanoseconds"}, {{"cpu", "nanoseconds"}}, 1},
    [PROFILE_OFF_CPU] = {"offcpu", "off_cpu", {"waits", "count"}, {{"off_cpu", "nanoseconds"}}, 1},
    [PROFILE_HEAP] = {"heap",
                      "memory",
                      {"space", "bytes"},
                      {{"alloc_objects", "count"},
                       {"alloc_space", "bytes"},
                       {"inuse_objects", "count"},
                       {"inuse_space", "bytes"}},
                      4},
    [PROFILE_GROWTH] = {"growth", "memory", {"space", "bytes"}, {{"fault_space", "bytes"}}, 1},
};

void batch_deinit(struct batch *batch)
{
    vector_for_each(profile, &batch->profiles) {
        vector_free(&profile->samples);
        free(profile->shortfall);
        free(profile->scope);
    }
    vector_free(&batch->profiles);
}

size_t profile_value_count(const struct profile *profile)
{
    return profile->lacks_live_heap ? HEAP_INUSE_OBJECTS : profile_formats[profile->kind].value_count;
}

stack_id profile_add_merged_stack(struct catalog *catalog)
{
    location_id location = catalog_add_location(catalog, 0, 1);
    struct frame frame = {.function = catalog_add_string(catalog, "[merged]")};
    catalog_add_naming(catalog, (struct naming){location, 1, &frame});
    return catalog_add_stack(catalog, (struct stack){&location, 1});
}

static double magnitude(const struct profile_sample *sample)
{
    double sum = 0;
    for (size_t i = 0; i < PROFILE_MAX_VALUES; i++)
        sum += sample->values[i];
    return sum;
}

static int largest_first(const void *left, const void *right)
{
    return COMPARE(magnitude(right), magnitude(left));
}

struct profile profile_shrink(const struct batch *batch, const struct profile *profile, size_t most_samples)
{
    size_t count = profile->samples.count, kept = most_samples * 3 / 4;
    struct profile shrunk = *profile;
    shrunk.samples.items = xmemdup(profile->samples.items, count * sizeof(struct profile_sample));
    shrunk.samples.capacity = count;
    if (count <= most_samples)
        return shrunk;
    vector_sort(&shrunk.samples, largest_first);
    shrunk.samples.count = kept;
    shrunk.merged_samples = count - kept;

    /* Each step keeps its own total while there is room; the last row is for the rest, of no step. */
    struct table rows = TABLE_OF(size_t);
    for (size_t i = kept; i < count; i++) {
        struct profile_sample sample = shrunk.samples.items[i];
        if (!table_find(&rows, sample.step) && shrunk.samples.count + 1 >= most_samples)
            sample.step = 0;
        bool added;
        size_t *row = table_insert(&rows, sample.step, &added);
        if (added) {
            *row = shrunk.samples.count++;
            shrunk.samples.items[*row] = (struct profile_sample){batch->merged_stack, sample.step};
        }
        for (size_t value = 0; value < PROFILE_MAX_VALUES; value++)
            shrunk.samples.items[*row].values[value] += sample.values[value];
    }
    table_free(&rows);
    return shrunk;
}

char *profile_caveat(const struct batch *batch, const struct profile *profile)
{
    char *text = profile->shortfall ? xstrdup(profile->shortfall) : NULL;
    if (batch->lost_events)
        sentences_add(&text, "%" PRIu64 " events were lost on this host in this interval.",
                      batch->lost_events);
    if (profile->merged_samples)
        sentences_add(&text, "%zu small stacks were merged to fit the size limit.", profile->merged_samples);
    return text;
}

static struct formatted format_in(const char *unit, double value)
{
    if (strcmp(unit, "bytes") == 0)
        return format_size(value);
    return (strcmp(unit, "count") == 0 ? format_count : format_duration)((uint64_t)ceil(value));
}

char *profile_note(const struct profile *profile, size_t first, size_t count)
{
    char *text = NULL;
    for (size_t i = first; i < first + count; i++) {
        const struct pprof_type *type = &profile_formats[profile->kind].values[i];
        if (isnan(profile->errors[i]))
            sentences_add(&text, "Total %s is an estimate of unknown error.", type->name);
        else if (profile->errors[i] > 0)
            sentences_add(&text, "Total %s is within %s, 19 times in 20.", type->name,
                          format_in(type->unit, profile->errors[i]).text);
    }
    if (profile->scope)
        sentences_add(&text, "%s", profile->scope);
    return text;
}
