/* The section of the growth view that the summary and `check` show too. */
#pragma once

#include "figures/growth.h"
#include "report/text/page.h"

/* The heading, and the rows. */
void growth_view_print_brief(struct page *page, size_t most);
/* A line for each of the first sites that grow. */
void growth_view_print_rows(struct page *page, const struct growth_report *report, size_t most);
