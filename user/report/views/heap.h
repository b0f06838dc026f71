/* The section of the heap view that the rss view shows too. */
#pragma once

#include "report/text/page.h"

void heap_view_print_peak(struct page *page);
/* A line for each domain beside the heap. */
void heap_view_print_domains(struct page *page);
/* " of NAME" if the filter has put another domain in the heap's place, and otherwise nothing. */
const char *heap_view_domain_label(struct page *page);
/* Whether exited processes have left blocks that are not counted as live. */
bool heap_view_has_left(const struct results *results);
