/*
 * Sites summed over threads and steps, so that each stack is listed once. Free the lists with vector_free().
 */
#pragma once

#include "summary/results.h"

typedef VECTOR(struct heap_site) heap_site_list;

enum merge_key {
    MERGE_BY_STACK,
    MERGE_BY_LINE,     /* stacks that differ only in addresses within a line are one */
    MERGE_BY_FUNCTION, /* likewise within a function */
};

/* In the order first seen. A merged site's origin is that of its first part. */
heap_site_list merge_heap_sites(const struct results *results, enum merge_key key);
/* The same by stack, for any domain. */
heap_site_list merge_domain_sites(const struct results *results, const struct heap_results *domain);
/* Largest amount first. Sites with different details stay apart. */
struct site_list merge_sites(const struct results *results, const struct site_list *sites,
                             enum merge_key key);

/*
 * The same, for stacks that `spell` gives the same text. It is asked once for each; the text is then freed.
 */
typedef char *stack_speller(const struct catalog *catalog, stack_id stack, size_t width);
heap_site_list merge_heap_sites_spelt(const struct results *results, stack_speller *spell, size_t width);
struct site_list merge_sites_spelt(const struct results *results, const struct site_list *sites,
                                   stack_speller *spell, size_t width);

/* For lists of other sorts. */
struct merger;
struct merger *merger_create(const struct results *results, enum merge_key key);
void merger_destroy(struct merger *merger);
/* The index in the merged list; `next` if the site is the first of its sort. */
uint32_t merger_place(struct merger *merger, stack_id stack, uint32_t detail, size_t next);

void heap_totals_add(struct heap_totals *sum, const struct heap_totals *totals);
