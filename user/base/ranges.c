#include "base/ranges.h"

bool ranges_take(struct ranges *ranges, size_t count, struct range *range)
{
    *range = (struct range){0};
    if (!count)
        return true;
    uint32_t first = 0;
    size_t place = 0;
    for (; place < ranges->taken.count && ranges->taken.items[place].first - first < count; place++)
        first = ranges->taken.items[place].first + ranges->taken.items[place].count;
    if (count > ranges->capacity - first)
        return false;
    *range = (struct range){first, (uint32_t)count};
    vector_push(&ranges->taken, *range);
    memmove(&ranges->taken.items[place + 1], &ranges->taken.items[place],
            (ranges->taken.count - 1 - place) * sizeof(*range));
    ranges->taken.items[place] = *range;
    return true;
}

void ranges_give_back(struct ranges *ranges, struct range *range)
{
    for (size_t place = 0; range->count && place < ranges->taken.count; place++) {
        if (ranges->taken.items[place].first == range->first) {
            vector_remove(&ranges->taken, place);
            break;
        }
    }
    *range = (struct range){0};
}

void ranges_free(struct ranges *ranges)
{
    vector_free(&ranges->taken);
}
