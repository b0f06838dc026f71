#include "trace/column.h"

void column_plane_grow(struct column_plane *plane)
{
    size_t size = column_plane_size(plane), capacity = MAX(size * 2, 64);
    plane->start = xreallocarray(plane->start, capacity, 1);
    plane->next = plane->start + size;
    plane->end = plane->start + capacity;
}

void column_free(struct column *column)
{
    for (int plane = 0; plane < COLUMN_PLANES; plane++)
        free(column->planes[plane].start);
}

void column_clear(struct column *column)
{
    for (int plane = 0; plane < COLUMN_PLANES; plane++)
        column->planes[plane].next = column->planes[plane].start;
}

bool column_is_all_zeros(const struct column *column)
{
    const uint8_t *bytes = column->planes[0].start;
    size_t size = column_plane_size(&column->planes[0]);
    return !size || (!bytes[0] && memcmp(bytes, bytes + 1, size - 1) == 0);
}
