/*
 * The domains that the stream has named, which of them the filter selects, and which lies in which. Private
 * to this folder. views.h says what a domain is.
 */
#pragma once

#include "track/entries.h"

struct domain_entry {
    struct tracked_domain view;
    bool is_reported;      /* observers hear of its blocks, one way or the other */
    int64_t search_credit; /* how many more blocks may be visited to find what backs it */
};

/* The members are here only so that the path of each allocation can be inlined. */
struct domains {
    const struct event_stream *stream;
    struct domain_entry entries[MAX_DOMAINS]; /* the first is the heap's */
    uint32_t count;
};

void domains_init(struct domains *domains, const struct event_stream *stream);
/* The heap must have had no block yet, since this can change whether it is selected. */
void domains_name_heap(struct domains *domains, string_id name);
/* One beside the heap. It is added if it is new. NULL if there are too many, as only in a damaged trace. */
struct domain_entry *domains_named(struct domains *domains, string_id name);
/* NULL if the filter names one that has not been seen. */
const struct tracked_domain *domains_selected(const struct domains *domains);

/* Learns from a new block, if it can afford to look, in which other domain's blocks this one's lie. */
void domains_find_backing(struct domains *domains, struct domain_entry *domain,
                          const struct process_entry *process, const struct block *block);
