/* What a trace's figures can be trusted for, in the JSON of `report` and `diff`. */
#pragma once

#include "figures/coverage.h"
#include "report/json/stream.h"

void json_quality_put(struct json_stream *stream, const char *key, const struct results *results);
