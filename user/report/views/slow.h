/* The section of the slow view that the summary shows too. */
#pragma once

#include "report/text/page.h"

/* The worst slow step of each cause. Returns whether the kind had any. */
bool slow_view_print_causes(struct page *page, const struct step_kind *kind, bool name_kind);
/* The oldest of the steps that were overdue when their tracing ended. Returns false if none was. */
bool slow_view_print_open(struct page *page, size_t most);
