#include "figures/changes.h"

#include "base/interner.h"
#include "figures/stack_text.h"
#include "summary/merge.h"

struct matcher {
    bool by_function;
    struct interner identities;
    struct table by_stack; /* indexes into `changes`, keyed by the side and the stack */
    site_changes changes;
};

static struct site_change *match(struct matcher *matcher, const struct results *results, int side,
                                 stack_id stack, uint64_t amount)
{
    bool added;
    uint32_t *index = table_insert(&matcher->by_stack, (uint64_t)side << 32 | stack, &added);
    if (added) {
        AUTO_FREE char *identity = matcher->by_function
                                       ? stack_function_identity(results->catalog, stack)
                                       : stack_identity(results->catalog, stack, NAMELESS_BY_OFFSET);
        *index = interner_add(&matcher->identities, identity, strlen(identity));
        if (*index == matcher->changes.count)
            (void)vector_add(&matcher->changes);
    }
    struct site_change *change = &matcher->changes.items[*index];
    if (change->results != results || amount > change->stack_amount) {
        change->results = results;
        change->stack = stack;
        change->stack_amount = amount;
    }
    return change;
}

static site_changes finish(struct matcher *matcher)
{
    interner_free(&matcher->identities);
    table_free(&matcher->by_stack);
    return matcher->changes;
}

/* The sites that only one trace has, and that read the same but for their frames without names. */
struct lookalikes {
    uint32_t counts[2];
    struct site_change *changes[2];
};

static bool is_from_another_build(const struct site_change *one, const struct site_change *other)
{
    AUTO_FREE char *builds = stack_identity(one->results->catalog, one->stack, NAMELESS_BY_BUILD);
    AUTO_FREE char *others = stack_identity(other->results->catalog, other->stack, NAMELESS_BY_BUILD);
    return strcmp(builds, others) != 0;
}

/*
 * A new build moves the functions that have no names. A site that passes through some is still recognised by
 * its other frames, if those leave no choice. Otherwise it is listed as one site gone and one new.
 */
static void join_rebuilt_sites(site_changes *changes, const struct results *const traces[2])
{
    struct interner readings = {0};
    struct table groups = TABLE_OF(struct lookalikes);
    vector_for_each(change, changes) {
        int side = change->results == traces[AFTER] ? AFTER : BEFORE;
        if (side == AFTER && change->figures[SITE_ALLOCATIONS][BEFORE] > 0)
            continue;
        AUTO_FREE char *reading = stack_identity(change->results->catalog, change->stack, NAMELESS_ALIKE);
        struct lookalikes *group =
            table_insert(&groups, interner_add(&readings, reading, strlen(reading)), NULL);
        group->counts[side]++;
        group->changes[side] = change;
    }
    table_for_each(struct lookalikes, group, &groups) {
        struct site_change *before = group->changes[BEFORE], *after = group->changes[AFTER];
        if (group->counts[BEFORE] != 1 || group->counts[AFTER] != 1 || !is_from_another_build(before, after))
            continue;
        for (size_t figure = 0; figure < ARRAY_SIZE(after->figures); figure++)
            after->figures[figure][BEFORE] = before->figures[figure][BEFORE];
        after->heaps[BEFORE] = before->heaps[BEFORE];
        before->results = NULL;
    }
    size_t kept = 0;
    vector_for_each(change, changes)
        if (change->results)
            changes->items[kept++] = *change;
    changes->count = kept;
    interner_free(&readings);
    table_free(&groups);
}

site_changes heap_site_changes(const struct results *const traces[2], const char *kind)
{
    struct matcher matcher = {.by_stack = TABLE_OF(uint32_t)};
    for (int side = traces[BEFORE] ? BEFORE : AFTER; side <= AFTER; side++) {
        vector_for_each(site, &traces[side]->heap.sites) {
            if (kind && strcmp(traces[side]->kinds.items[site->origin.kind]->name, kind) != 0)
                continue;
            struct site_change *change =
                match(&matcher, traces[side], side, site->origin.stack, site->heap.allocated_bytes);
            heap_totals_add(&change->heaps[side], &site->heap);
            change->figures[SITE_ALLOCATIONS][side] += site->heap.allocations;
            change->figures[SITE_ALLOCATED_BYTES][side] += (double)site->heap.allocated_bytes;
            change->figures[SITE_LIVE_BYTES][side] += (double)site->heap.live_bytes;
            change->figures[SITE_BYTES_AT_PEAK][side] += (double)site->bytes_at_peak;
        }
    }
    if (traces[BEFORE])
        join_rebuilt_sites(&matcher.changes, traces);
    return finish(&matcher);
}

site_changes cpu_site_changes(const struct results *const traces[2])
{
    struct matcher matcher = {.by_function = true, .by_stack = TABLE_OF(uint32_t)};
    for (int side = traces[BEFORE] ? BEFORE : AFTER; side <= AFTER; side++)
        vector_for_each(site, &traces[side]->cpu_sites)
            match(&matcher, traces[side], side, site->origin.stack, site->amount)
                ->figures[SITE_CPU_NS][side] += (double)site->amount;
    return finish(&matcher);
}

static int by_change(const void *left, const void *right, void *context)
{
    const struct site_change *a = left, *b = right;
    enum site_figure figure = *(const enum site_figure *)context;
    int order = COMPARE(fabs(site_growth(b, figure)), fabs(site_growth(a, figure)));
    order =
        order ? order : COMPARE(fabs(site_growth(b, SITE_LIVE_BYTES)), fabs(site_growth(a, SITE_LIVE_BYTES)));
    return order ? order : COMPARE(a->stack, b->stack);
}

size_t site_changes_sort(site_changes *changes, enum site_figure figure)
{
    size_t changed = 0;
    vector_for_each(change, changes)
        changed += fabs(site_growth(change, figure)) >= 0.5;
    if (changes->count)
        qsort_r(changes->items, changes->count, sizeof(struct site_change), by_change, &figure);
    return changed;
}
