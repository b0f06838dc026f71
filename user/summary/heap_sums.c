#include "summary/heap_sums.h"

#include "summary/merge.h"
#include "summary/site_index.h"
#include "summary/task_sums.h"

struct heap_sums {
    struct results *results;
    struct memory_series *series;
    struct site_index index;
    VECTOR(uint32_t) site_by_origin; /* places in results.heap.sites, by track's number of the origin */
    uint64_t peak_number;            /* counts the times that the heap has reached a new peak */
    double current_variance;         /* of the bytes that are live in processes that still run */
};

struct heap_sums *heap_sums_create(struct results *results, struct memory_series *series)
{
    struct heap_sums *sums = NEW(struct heap_sums);
    sums->results = results;
    sums->series = series;
    return sums;
}

void heap_sums_destroy(struct heap_sums *sums)
{
    if (!sums)
        return;
    vector_free(&sums->results->heap.sites);
    vector_free(&sums->site_by_origin);
    site_index_deinit(&sums->index);
    free(sums);
}

/* What one block adds to the totals. */
struct share {
    uint64_t bytes;
    double blocks, variance;
};

/* A block sampled with probability size/weight adds weight * (weight - size) to the variance of a sum. */
static inline struct share share_of(const struct block_fact *block)
{
    uint64_t weight = block->weight, size = block->size;
    return (struct share){weight, block->count,
                          weight > size && size ? (double)weight * (double)(weight - size) : 0};
}

static inline void count_allocation(struct heap_totals *totals, struct share share)
{
    totals->allocations += share.blocks;
    totals->live_blocks += share.blocks;
    totals->allocated_bytes += share.bytes;
    totals->live_bytes += share.bytes;
    if (share.variance > 0) {
        totals->allocated_variance += share.variance;
        totals->live_variance += share.variance;
        totals->allocations_variance += share.blocks * (share.blocks - 1);
    }
}

static inline void count_free(struct heap_totals *totals, struct share share)
{
    totals->live_blocks -= share.blocks;
    totals->live_bytes -= share.bytes;
    if (share.variance > 0)
        totals->live_variance = totals->live_bytes ? MAX(totals->live_variance - share.variance, 0) : 0;
}

/*
 * Visiting every site at each new peak would be far too slow. But a site that has not changed since the
 * latest peak still has the bytes that it had then. So it saves them just before it next changes.
 */
static inline void save_bytes_at_peak(const struct heap_sums *sums, struct heap_site *site)
{
    if (site->peak_number != sums->peak_number) {
        site->peak_number = sums->peak_number;
        site->bytes_at_peak = site->current_bytes;
    }
}

static inline struct heap_site *site_to_change(const struct heap_sums *sums, const struct block_fact *block)
{
    struct heap_site *site = &sums->results->heap.sites.items[sums->site_by_origin.items[block->origin]];
    save_bytes_at_peak(sums, site);
    return site;
}

/* Track drops idle origins, so one that is new to it may have a site here already. */
__attribute__((noinline)) static void link_origin(struct heap_sums *sums, const struct block_fact *block)
{
    __auto_type sites = &sums->results->heap.sites;
    struct origin origin = origin_of(block->stack, &block->by);
    uint32_t place = site_index_place(&sums->index, origin, 0, sites->count);
    if (place == sites->count)
        vector_push(sites, (struct heap_site){.origin = origin});
    while (sums->site_by_origin.count <= block->origin)
        vector_push(&sums->site_by_origin, 0);
    sums->site_by_origin.items[block->origin] = place;
}

void heap_sums_allocate(struct heap_sums *sums, const struct block_fact *block)
{
    struct results *results = sums->results;
    if (block->is_new_origin)
        link_origin(sums, block);
    struct share share = share_of(block);
    struct heap_site *site = site_to_change(sums, block);
    site->current_bytes += share.bytes;
    site->block_count++;
    count_allocation(&site->heap, share);
    count_allocation(&process_sums_of(results, block->by.thread->process)->heap, share);
    results->heap.sizes.counts[log2_bucket(block->size)] += share.blocks;
    sums->current_variance += share.variance;
    if (block->total_live_bytes > results->heap.peak_bytes) {
        results->heap.peak_variance = sums->current_variance;
        results->heap.peak_bytes = block->total_live_bytes;
        results->heap.peak_time = block->time;
        sums->peak_number++;
    }
    memory_series_set_heap(sums->series, block->time, block->total_live_bytes);
}

void heap_sums_free(struct heap_sums *sums, const struct block_fact *block)
{
    struct results *results = sums->results;
    struct share share = share_of(block);
    struct heap_site *site = site_to_change(sums, block);
    site->current_bytes -= share.bytes;
    sums->current_variance -= share.variance;
    count_free(&site->heap, share);
    count_free(&process_sums_of(results, block->by.thread->process)->heap, share);
    results->heap.frees += share.blocks;
    uint64_t lifetime = block->time - block->allocated_at;
    results->heap.lifetimes.counts[log2_bucket(lifetime)] += share.blocks;
    if (lifetime < SHORT_LIFE_NS)
        site->short_lived += share.blocks;
    memory_series_set_heap(sums->series, block->time, block->total_live_bytes);
}

void heap_sums_abandon(struct heap_sums *sums, const struct block_fact *block)
{
    site_to_change(sums, block)->current_bytes -= block->weight;
    sums->current_variance -= share_of(block).variance;
    memory_series_set_heap(sums->series, block->time, block->total_live_bytes);
}

void heap_sums_refresh(struct heap_sums *sums, const struct track *track)
{
    struct results *results = sums->results;
    results->heap.failed = track_heap_counts(track)->failed;
    results->heap.unknown_frees = track_heap_counts(track)->unknown_frees;
    results->heap.current_bytes = track_heap_counts(track)->live_bytes;
    results->heap.missed_frees = track_coverage(track)->missed_frees;
    results->heap.totals = (struct heap_totals){0};
    vector_for_each(process, &results->processes)
        heap_totals_add(&results->heap.totals, &(*process)->heap);
    vector_for_each(thread, &results->threads)
        (*thread)->heap = (struct heap_totals){0};
    vector_for_each(kind, &results->kinds)
        (*kind)->heap = (struct heap_totals){0};
    vector_for_each(site, &results->heap.sites) {
        save_bytes_at_peak(sums, site);
        heap_totals_add(&results->threads.items[site->origin.thread]->heap, &site->heap);
        heap_totals_add(&results->kinds.items[site->origin.kind]->heap, &site->heap);
    }
}
