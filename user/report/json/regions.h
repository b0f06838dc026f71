/* The anonymous mappings, by site. */
#pragma once

#include "figures/coverage.h"
#include "report/json/stream.h"

void json_regions_put(struct json_stream *stream, const struct results *results);
/* The `partial` object of a figure that rests on the probes on mmap and brk, or NULL if it needs none. */
json_object *json_regions_partial(struct figure_coverage coverage);
