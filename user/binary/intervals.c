#include "binary/intervals.h"

#include <stdbool.h>

void intervals_add(intervals *set, uint64_t start, uint64_t end, size_t value)
{
    if (start < end)
        vector_push(set, (struct interval){.start = start, .end = end, .value = (uint32_t)value});
}

static int compare_intervals(const void *left_item, const void *right_item)
{
    const struct interval *left = left_item, *right = right_item;
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    return left->end != right->end ? COMPARE(right->end, left->end) : COMPARE(left->value, right->value);
}

/* Positions count from 1. Searches outwards from `position`. */
static size_t first_covering(const intervals *set, size_t position, uint64_t address)
{
    while (position && set->items[position - 1].end <= address)
        position = set->items[position - 1].enclosing;
    return position;
}

void intervals_sort(intervals *set)
{
    bool is_sorted = true;
    for (size_t i = 1; i < set->count && is_sorted; i++)
        is_sorted = compare_intervals(&set->items[i - 1], &set->items[i]) <= 0;
    if (!is_sorted)
        vector_sort(set, compare_intervals);
    for (size_t i = 0; i < set->count; i++)
        set->items[i].enclosing = (uint32_t)first_covering(set, i, set->items[i].start);
}

const struct interval *intervals_find(const intervals *set, uint64_t address)
{
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    size_t position = first_covering(set, low, address);
    return position ? &set->items[position - 1] : NULL;
}
