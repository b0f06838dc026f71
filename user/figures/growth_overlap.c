/*
 * Counts each byte once. A block of one domain may be a block of another too, or lie inside one. The inner
 * block says more about who keeps the memory, so its bytes are taken from the site of the outer one.
 */
#include "base/table.h"
#include "figures/growth_study.h"

enum {
    DEEPEST_ALLOCATOR = 16 /* frames between a domain's function and the allocator that it calls */
};

static uint64_t hash_of_callers(const struct catalog *catalog, stack_id id, uint32_t skipped)
{
    struct stack stack = catalog_stack(catalog, id);
    return skipped < stack.depth
               ? hash_bytes(stack.locations + skipped, (stack.depth - skipped) * sizeof(location_id))
               : 0;
}

/*
 * A header can push the outer block into a larger class. But so can an allocator that passes on only its
 * larger calls, and then the two sites have different blocks, and different numbers of them.
 */
static bool have_same_sizes(const struct candidate *outer, const struct candidate *inner)
{
    double blocks = outer->rises[SPAN_WHOLE].blocks;
    /* An arena takes a chunk within a call too, but one that is much larger than what was asked for. */
    if (inner->least_class > outer->greatest_class || outer->greatest_class > inner->greatest_class + 4)
        return false;
    return outer->least_class <= inner->greatest_class ||
           (outer->least_class <= inner->greatest_class + 4 &&
            fabs(blocks - inner->rises[SPAN_WHOLE].blocks) <= blocks / 50);
}

/*
 * An allocator that only passes a call on leaves two blocks of about one size, and the outer one's stack is
 * the inner one's with the allocator's frames on top. Stacks find such twins even if the two domains have
 * sampled different blocks.
 */
static struct candidate *twin_of(const struct growth_study *study, const struct table *inner_sites,
                                 const struct candidate *outer)
{
    vector_for_each(part, &outer->parts) {
        for (uint32_t skipped = 0; skipped < DEEPEST_ALLOCATOR; skipped++) {
            uint64_t hash = hash_of_callers(study->results->catalog, (*part)->stack, skipped);
            struct candidate *inner = hash ? table_find_pointer(inner_sites, hash) : NULL;
            if (inner && (skipped ? inner->domain != outer->domain : inner->domain > outer->domain) &&
                have_same_sizes(outer, inner))
                return inner;
        }
    }
    return NULL;
}

/* A remainder that is within the errors, or that rounding and headers explain, is nothing. */
static double own_part(const struct growth_study *study, struct rise outer, struct rise inner)
{
    double rest = outer.bytes - inner.bytes, variance = outer.variance + inner.variance;
    double error = variance > 0 ? growth_error(study, variance) : 0;
    return rest > outer.bytes / 4 + error ? rest / outer.bytes : 0;
}

static void add_rise(struct rise *sum, const struct candidate *candidate)
{
    sum->bytes += fmax(candidate->rises[SPAN_WHOLE].bytes, 0);
    sum->variance += candidate->rises[SPAN_WHOLE].variance;
}

/* Classes go up by a fourth of a doubling, from 128 bytes in class 7. The last one has no end. */
static double size_beyond(uint8_t class)
{
    return class == SIZE_CLASSES - 1 ? INFINITY : 128 * exp2((class - 6) / 4.0);
}

/* The sites that take an arena's chunks keep only what the blocks inside those do not account for. */
static void empty_holders(struct growth_study *study, uint8_t domain, const bool *is_paired)
{
    struct rise outer = {0}, inner = {0};
    double largest_chunk = 0;
    struct candidate *candidates = study->candidates.items;
    for (size_t i = 0; i < study->candidates.count; i++) {
        if (candidates[i].holds >> domain & 1) {
            add_rise(&outer, &candidates[i]);
            largest_chunk = fmax(largest_chunk, size_beyond(candidates[i].greatest_class));
        } else if (candidates[i].domain == domain && !is_paired[i]) {
            add_rise(&inner, &candidates[i]);
        }
    }
    /* An arena that is filling has a chunk that is still nearly empty, and may double in size with each. */
    inner.bytes += fmin(largest_chunk, 2 * inner.bytes);
    vector_for_each(candidate, &study->candidates)
        if (candidate->holds >> domain & 1)
            candidate->own = fmin(candidate->own, own_part(study, outer, inner));
}

void growth_remove_overlap(struct growth_study *study)
{
    if (study->results->timelines.domains.count < 2 || !study->candidates.count)
        return;
    struct table inner_sites = TABLE_OF(struct candidate *);
    vector_for_each(candidate, &study->candidates)
        vector_for_each(part, &candidate->parts)
            if (candidate->domain)
                table_set_pointer(&inner_sites, hash_of_callers(study->results->catalog, (*part)->stack, 0),
                                  candidate);
    AUTO_FREE bool *is_paired = xcalloc(study->candidates.count, sizeof(bool));
    vector_for_each(outer, &study->candidates) {
        const struct candidate *inner = twin_of(study, &inner_sites, outer);
        if (!inner)
            continue;
        outer->own = own_part(study, outer->rises[SPAN_WHOLE], inner->rises[SPAN_WHOLE]);
        outer->holds = 0;
        is_paired[inner - study->candidates.items] = true;
    }
    for (size_t domain = 1; domain < MIN(study->results->timelines.domains.count, (size_t)8); domain++)
        empty_holders(study, (uint8_t)domain, is_paired);
    table_free(&inner_sites);
}
