#pragma once

#include "cli/command.h"
#include "track/filter.h"

/* --pid, --thread, --step, --domain, --since and --until. Release the filter with filter_deinit(). */
struct option_group filter_options(struct filter *filter);
