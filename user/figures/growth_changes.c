#include "figures/growth_changes.h"

#include "base/interner.h"
#include "figures/stack_text.h"

static void add_side(growth_changes *changes, struct interner *identities, const struct results *results,
                     int side)
{
    AUTO(growth_report_deinit) struct growth_report report = growth_report_of(results);
    vector_for_each(site, &report.sites) {
        AUTO_FREE char *stack = stack_identity(results->catalog, site->stack, NAMELESS_BY_OFFSET);
        AUTO_FREE char *identity = xasprintf("%s\n%s", site->domain, stack);
        uint32_t index = interner_add(identities, identity, strlen(identity));
        while (changes->count <= index)
            (void)vector_add(changes);
        struct growth_change *change = &changes->items[index];
        struct figure *rate = &change->bytes_per_s.sides[side];
        if (!change->is_present[side]) {
            change->results = results;
            change->stack = site->stack;
            change->domain = site->domain;
            change->verdicts[side] = site->verdict;
            change->is_present[side] = true;
            rate->coverage = site->bytes_per_s.coverage;
        }
        change->verdicts[side] = MIN(change->verdicts[side], site->verdict);
        rate->value += site->bytes_per_s.value;
        rate->error = hypot(rate->error, site->bytes_per_s.error);
    }
}

static int by_change(const void *left, const void *right)
{
    const struct growth_change *a = left, *b = right;
    return COMPARE(fmax(fabs(b->bytes_per_s.difference), 0), fmax(fabs(a->bytes_per_s.difference), 0))
               ?: COMPARE(a->stack, b->stack);
}

growth_changes growth_changes_of(const struct results *const traces[2])
{
    growth_changes changes = {0};
    struct interner identities = {0};
    for (int side = BEFORE; side <= AFTER; side++)
        add_side(&changes, &identities, traces[side], side);
    interner_free(&identities);
    size_t kept = 0;
    vector_for_each(change, &changes) {
        struct change *rate = &change->bytes_per_s;
        bool grows = false;
        for (int side = BEFORE; side <= AFTER; side++) {
            grows |= change->is_present[side] && change->verdicts[side] == GROWTH_GROWING;
            if (!change->is_present[side])
                rate->sides[side] = growth_rate_of_nothing(traces[side]);
        }
        rate->difference = rate->sides[AFTER].value - rate->sides[BEFORE].value;
        rate->error = hypot(rate->sides[BEFORE].error, rate->sides[AFTER].error);
        if (grows)
            changes.items[kept++] = *change;
    }
    changes.count = kept;
    vector_sort(&changes, by_change);
    return changes;
}
