/* Address ranges that may nest, searched for the innermost. All zeros is an empty set. */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct interval {
    uint64_t start, end;
    uint32_t value;
    uint32_t enclosing; /* 1 + the index of the nearest earlier interval that covers `start`; or 0 */
};

typedef VECTOR(struct interval) intervals;

/* Ignores an empty range. */
void intervals_add(intervals *set, uint64_t start, uint64_t end, size_t value);
/* Call it after the last addition. Of equal ranges, the one with the highest value is the innermost. */
void intervals_sort(intervals *set);
/* The index of the first that covers the address, or else of the first after it. */
size_t intervals_first_from(const intervals *set, uint64_t address);
const struct interval *intervals_find(const intervals *set, uint64_t address);
