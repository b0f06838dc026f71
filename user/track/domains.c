#include "track/domains.h"

enum {
    FIRST_SEARCH_CREDIT = 1 << 20,
    LEAST_SEARCH_COST = 16
};

const struct tracked_domain *domains_selected(const struct domains *domains)
{
    for (uint32_t i = 0; i < domains->count; i++)
        if (domains->entries[i].view.selected)
            return &domains->entries[i].view;
    return NULL;
}

static void set_up(struct domains *domains, uint32_t index, string_id name)
{
    const char *wanted = domains->stream->filter->domain;
    struct domain_entry *domain = &domains->entries[index];
    *domain = (struct domain_entry){{index, name}, .search_credit = FIRST_SEARCH_CREDIT};
    bool matches = wanted ? strcmp(wanted, domain_name(domains->stream->catalog, name)) == 0 : index == 0;
    domain->view.selected = matches && !domains_selected(domains);
    domain->is_reported = domain->view.selected || !wanted;
}

void domains_init(struct domains *domains, const struct event_stream *stream)
{
    *domains = (struct domains){stream, .count = 1};
    set_up(domains, 0, 0);
}

void domains_name_heap(struct domains *domains, string_id name)
{
    if (name != domains->entries[0].view.name)
        set_up(domains, 0, name);
}

struct domain_entry *domains_named(struct domains *domains, string_id name)
{
    for (uint32_t i = 1; i < domains->count; i++)
        if (domains->entries[i].view.name == name)
            return &domains->entries[i];
    if (domains->count == MAX_DOMAINS)
        return NULL;
    set_up(domains, domains->count, name);
    return &domains->entries[domains->count++];
}

static bool rests_on(const struct tracked_domain *domain, const struct tracked_domain *other)
{
    while (domain && domain != other)
        domain = domain->backing;
    return domain != NULL;
}

static bool contains(const struct block *outer, const struct block *inner)
{
    return outer->size >= inner->size && inner->address - outer->address <= outer->size - inner->size;
}

/*
 * Addresses tell more than calls would: an arena is often given its memory when it is set up, and an
 * allocator may call malloc just for its own records. But the search visits every block, and finds nothing if
 * the memory is static or older than the trace. So each allocation pays for one visit.
 */
void domains_find_backing(struct domains *domains, struct domain_entry *domain,
                          const struct process_entry *process, const struct block *block)
{
    if (domain->view.backing || ++domain->search_credit < 0)
        return;
    domain->search_credit -= LEAST_SEARCH_COST;
    const struct tracked_domain *backing = NULL;
    uint64_t smallest = UINT64_MAX, weight;
    for (uint32_t i = 0; i < domains->count; i++) {
        const struct tracked_domain *other = &domains->entries[i].view;
        if (rests_on(other, &domain->view))
            continue;
        struct block_cursor cursor = {0};
        for (const struct block *outer; (outer = heap_layer_next(process->heaps[i], &cursor, &weight));) {
            domain->search_credit--;
            if (outer->size < smallest && contains(outer, block)) {
                smallest = outer->size;
                backing = other;
            }
        }
    }
    domain->view.backing = backing;
}
