#include "summary/merge.h"

#include <math.h>

#include "base/interner.h"

/* Numbers the stacks so that those which read the same share a number. */
struct merger {
    const struct catalog *catalog;
    enum merge_key key;
    stack_speller *spell; /* or NULL */
    size_t width;
    struct interner readings;
    struct table by_stack, places;
    VECTOR(uint32_t) words;
};

static struct merger merger_init(const struct results *results, enum merge_key key, stack_speller *spell,
                                 size_t width)
{
    return (struct merger){
        results->catalog, key, spell, width, .by_stack = TABLE_OF(uint32_t), .places = TABLE_OF(uint32_t)};
}

static void merger_deinit(struct merger *merger)
{
    interner_free(&merger->readings);
    table_free(&merger->by_stack);
    table_free(&merger->places);
    vector_free(&merger->words);
}

static void spell_location(struct merger *merger, location_id location)
{
    struct naming naming = catalog_naming_of(merger->catalog, location);
    bool by_line = merger->key == MERGE_BY_LINE;
    for (uint32_t i = 0; i < MAX(naming.frame_count, 1); i++) {
        struct frame frame = i < naming.frame_count ? naming.frames[i] : (struct frame){0};
        vector_push(&merger->words, frame.function);
        vector_push(&merger->words, frame.function ? frame.file * by_line : location);
        vector_push(&merger->words, frame.line * by_line);
    }
}

static uint32_t reading_of(struct merger *merger, stack_id id)
{
    if (merger->key == MERGE_BY_STACK)
        return id;
    bool added;
    uint32_t *reading = table_insert(&merger->by_stack, id, &added);
    if (added && merger->spell) {
        AUTO_FREE char *text = merger->spell(merger->catalog, id, merger->width);
        *reading = interner_add(&merger->readings, text, strlen(text));
    } else if (added) {
        struct stack stack = catalog_stack(merger->catalog, id);
        merger->words.count = 0;
        vector_push(&merger->words, stack.truncated);
        for (uint32_t i = 0; i < stack.depth; i++)
            spell_location(merger, stack.locations[i]);
        *reading =
            interner_add(&merger->readings, merger->words.items, merger->words.count * sizeof(uint32_t));
    }
    return *reading;
}

struct merger *merger_create(const struct results *results, enum merge_key key)
{
    struct merger merger = merger_init(results, key, NULL, 0);
    return xmemdup(&merger, sizeof(merger));
}

void merger_destroy(struct merger *merger)
{
    if (merger)
        merger_deinit(merger);
    free(merger);
}

uint32_t merger_place(struct merger *merger, stack_id stack, uint32_t detail, size_t next)
{
    bool added;
    uint32_t *place =
        table_insert(&merger->places, (uint64_t)detail << 32 | reading_of(merger, stack), &added);
    if (added)
        *place = (uint32_t)next;
    return *place;
}

static heap_site_list merge_heap(const struct heap_results *heap, struct merger initial)
{
    AUTO(merger_deinit) struct merger merger = initial;
    heap_site_list merged = {0};
    vector_for_each(site, &heap->sites) {
        uint32_t place = merger_place(&merger, site->origin.stack, 0, merged.count);
        if (place >= merged.count) {
            vector_push(&merged, *site);
            continue;
        }
        struct heap_site *sum = &merged.items[place];
        heap_totals_add(&sum->heap, &site->heap);
        sum->current_bytes += site->current_bytes;
        sum->bytes_at_peak += site->bytes_at_peak;
        sum->short_lived += site->short_lived;
    }
    return merged;
}

static int by_amount(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return a->amount != b->amount ? COMPARE(b->amount, a->amount) : COMPARE(a->origin.stack, b->origin.stack);
}

static struct site_list merge_list(const struct site_list *sites, struct merger initial)
{
    AUTO(merger_deinit) struct merger merger = initial;
    struct site_list merged = {0};
    vector_for_each(site, sites) {
        uint32_t place = merger_place(&merger, site->origin.stack, site->detail, merged.count);
        if (place >= merged.count) {
            vector_push(&merged, *site);
        } else {
            merged.items[place].count += site->count;
            merged.items[place].amount += site->amount;
        }
    }
    vector_sort(&merged, by_amount);
    return merged;
}

heap_site_list merge_heap_sites(const struct results *results, enum merge_key key)
{
    return merge_heap(&results->heap, merger_init(results, key, NULL, 0));
}

heap_site_list merge_domain_sites(const struct results *results, const struct heap_results *domain)
{
    return merge_heap(domain, merger_init(results, MERGE_BY_STACK, NULL, 0));
}

struct site_list merge_sites(const struct results *results, const struct site_list *sites, enum merge_key key)
{
    return merge_list(sites, merger_init(results, key, NULL, 0));
}

heap_site_list merge_heap_sites_spelt(const struct results *results, stack_speller *spell, size_t width)
{
    return merge_heap(&results->heap, merger_init(results, MERGE_BY_LINE, spell, width));
}

struct site_list merge_sites_spelt(const struct results *results, const struct site_list *sites,
                                   stack_speller *spell, size_t width)
{
    return merge_list(sites, merger_init(results, MERGE_BY_LINE, spell, width));
}

void heap_totals_add(struct heap_totals *sum, const struct heap_totals *totals)
{
    sum->allocations += totals->allocations;
    sum->live_blocks += totals->live_blocks;
    sum->allocated_bytes += totals->allocated_bytes;
    sum->live_bytes += totals->live_bytes;
    sum->allocated_variance += totals->allocated_variance;
    sum->allocations_variance += totals->allocations_variance;
    sum->live_variance += totals->live_variance;
    heap_share_add(&sum->left, totals->left);
}
