/* A growable array. All zeros is an empty one. Growing moves the items. */
#pragma once

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define VECTOR(type)                                                                                         \
    struct {                                                                                                 \
        __typeof__(type) *items;                                                                             \
        size_t count, capacity;                                                                              \
    }

static inline void *vector_grown(void *items, size_t *capacity, size_t needed, size_t item_size)
{
    if (items && needed <= *capacity)
        return items;
    *capacity = MAX(needed, MAX(*capacity * 2, 4));
    return xreallocarray(items, *capacity, item_size);
}

#define vector_item_size(vector) sizeof(__typeof__(*(vector)->items))
#define vector_reserve(vector, needed)                                                                       \
    ((vector)->items = vector_grown((vector)->items, &(vector)->capacity, needed, vector_item_size(vector)))
/* The item must not be read from the vector itself. */
#define vector_push(vector, ...)                                                                             \
    do {                                                                                                     \
        vector_reserve(vector, (vector)->count + 1);                                                         \
        (vector)->items[(vector)->count] = (__VA_ARGS__);                                                    \
        (vector)->count++;                                                                                   \
    } while (0)
/* Appends a zeroed item and returns its address. */
#define vector_add(vector)                                                                                   \
    (vector_reserve(vector, (vector)->count + 1),                                                            \
     (__typeof__((vector)->items))memset(&(vector)->items[(vector)->count++], 0, vector_item_size(vector)))
/* Keeps the order of the rest. */
#define vector_remove(vector, index)                                                                         \
    do {                                                                                                     \
        size_t index_ = (index);                                                                             \
        memmove(&(vector)->items[index_], &(vector)->items[index_ + 1],                                      \
                (--(vector)->count - index_) * vector_item_size(vector));                                    \
    } while (0)
#define vector_last(vector) (&(vector)->items[(vector)->count - 1])
#define vector_sort(vector, compare)                                                                         \
    ((vector)->count ? qsort((vector)->items, (vector)->count, vector_item_size(vector), compare) : (void)0)
#define vector_free(vector)                                                                                  \
    (free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)
/* NOLINTBEGIN(bugprone-macro-parentheses): item is a declarator. */
#define vector_for_each(item, vector)                                                                        \
    for (__auto_type item = (vector)->items; item && item < (vector)->items + (vector)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Three-way comparison for vector_sort. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))
