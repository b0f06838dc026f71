/* Sorts millions of items by a number, several times faster than qsort. */
#pragma once

#include <stddef.h>

/*
 * Each item starts with its key, a uint64_t, whose lowest `ignored_bits` do not count. Items with equal keys
 * keep their order.
 */
void radix_sort(void *items, size_t count, size_t item_size, unsigned ignored_bits);
