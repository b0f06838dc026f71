/* Hands out runs of indexes into a fixed array, first fit. Set `capacity`; the rest starts as zeros. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct range {
    uint32_t first, count;
};

struct ranges {
    uint32_t capacity;
    VECTOR(struct range) taken; /* in order */
};

bool ranges_take(struct ranges *ranges, size_t count, struct range *range);
/* Leaves `range` empty. An empty one may be given back freely. */
void ranges_give_back(struct ranges *ranges, struct range *range);
void ranges_free(struct ranges *ranges);
