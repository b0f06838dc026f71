/* The heap, CPU and off-CPU profiles. Sample types are named as Go's are, which pprof's options expect. */
#include <math.h>

#include "export/export.h"
#include "export/flame.h"
#include "export/pprof_builder.h"
#include "figures/trust.h"

struct profile_type {
    enum measure measure;
    struct pprof_header header;
    void (*add_sites)(struct pprof_builder *builder, const struct results *results);
};

static void add_site(struct pprof_builder *builder, const struct results *results, struct origin origin,
                     const int64_t *values, const char *reason)
{
    const struct thread *thread = results->threads.items[origin.thread];
    const struct pprof_label labels[] = {
        {"step", results->kinds.items[origin.kind]->name},
        {"thread", catalog_string(results->catalog, thread->name)},
        {"pid", NULL, thread->pid},
        {"tid", NULL, thread->tid},
        {"reason", reason},
    };
    pprof_builder_add(builder, origin.stack, values, labels, ARRAY_SIZE(labels));
}

static void add_heap_sites(struct pprof_builder *builder, const struct results *results)
{
    vector_for_each(site, &results->heap.sites) {
        const struct heap_totals *heap = &site->heap;
        int64_t values[] = {llround(heap->allocations), (int64_t)heap->allocated_bytes,
                            llround(heap->live_blocks), (int64_t)heap->live_bytes};
        add_site(builder, results, site->origin, values, "");
    }
}

static void add_cpu_sites(struct pprof_builder *builder, const struct results *results)
{
    vector_for_each(site, &results->cpu_sites)
        add_site(builder, results, site->origin, (int64_t[]){(int64_t)site->count, (int64_t)site->amount},
                 "");
}

static void add_off_cpu_sites(struct pprof_builder *builder, const struct results *results)
{
    vector_for_each(site, &results->off_cpu_sites)
        add_site(builder, results, site->origin, (int64_t[]){(int64_t)site->count, (int64_t)site->amount},
                 wait_reason_names[site->detail]);
}

static int write_profile(struct export_source *source, FILE *out, struct profile_type type)
{
    TRY(export_replay(source, NULL));
    const struct results *results = source->results;
    TRY(measure_check(results, type.measure));
    type.header.start_epoch_ns = source->info->start_epoch_ns + results->begin;
    type.header.duration_ns = results->end - results->begin;
    GUARD(pprof_builder_destroy)
    struct pprof_builder *builder = pprof_builder_create(source->catalog, &type.header);
    type.add_sites(builder, results);
    AUTO_FREE char *trust = trust_sentence(results);
    pprof_builder_add_comment(builder, trust);
    vector_for_each(warning, &results->quality.warnings)
        pprof_builder_add_comment(builder, *warning);
    AUTO_FREE uint8_t *bytes = NULL;
    size_t size;
    TRY(pprof_builder_finish(builder, &bytes, &size));
    fwrite(bytes, 1, size, out);
    return 0;
}

static int write_heap(struct export_source *source, FILE *out)
{
    static const struct pprof_type types[] = {{"alloc_objects", "count"},
                                              {"alloc_space", "bytes"},
                                              {"inuse_objects", "count"},
                                              {"inuse_space", "bytes"}};
    struct pprof_header header = {types, ARRAY_SIZE(types), .period_type = {"space", "bytes"}, .period = 1};
    return write_profile(source, out, (struct profile_type){MEASURE_LIVE_BYTES, header, add_heap_sites});
}

static int write_cpu(struct export_source *source, FILE *out)
{
    static const struct pprof_type types[] = {{"samples", "count"}, {"cpu", "nanoseconds"}};
    struct pprof_header header = {types, ARRAY_SIZE(types), .period_type = types[1],
                                  .period = (int64_t)source->info->sample_period_ns};
    return write_profile(source, out, (struct profile_type){MEASURE_CPU_SAMPLES, header, add_cpu_sites});
}

static int write_off_cpu(struct export_source *source, FILE *out)
{
    static const struct pprof_type types[] = {{"waits", "count"}, {"off_cpu", "nanoseconds"}};
    struct pprof_header header = {types, ARRAY_SIZE(types), .period_type = types[0], .period = 1};
    return write_profile(source, out, (struct profile_type){MEASURE_BLOCKED_NS, header, add_off_cpu_sites});
}

static const struct export_format heap_format = {
    "pprof-heap", 50, "Allocated and live heap, as gzipped pprof", true, write_heap};
static const struct export_format cpu_format = {"pprof-cpu", 51, "CPU samples, as gzipped pprof", true,
                                                write_cpu};
static const struct export_format off_cpu_format = {"pprof-offcpu", 52, "Time blocked, as gzipped pprof",
                                                    true, write_off_cpu};
REGISTER(exports, heap_format);
REGISTER(exports, cpu_format);
REGISTER(exports, off_cpu_format);
