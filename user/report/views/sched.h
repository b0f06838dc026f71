/* The section of the sched view that the summary shows too. */
#pragma once

#include "report/text/page.h"

/*
 * Where threads were still waiting for a lock when tracing ended; failing that, where they all waited, if
 * none could run. It shows at most `most` places, and returns false if there is nothing to show.
 */
bool sched_view_print_stuck(struct page *page, size_t most);
