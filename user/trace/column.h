/*
 * A column is a run of varints whose first, second and further bytes are kept apart. The low bits of a time
 * are noise, and would otherwise hide the pattern of its high bits from the compressor.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

enum {
    COLUMN_PLANES = 3,
    COLUMN_MORE = 0x80
};

/* All zeros is an empty one. */
struct column {
    struct column_plane {
        uint8_t *next, *end, *start;
    } planes[COLUMN_PLANES];
};

__attribute__((cold)) void column_plane_grow(struct column_plane *plane);
void column_free(struct column *column);
/* Empties it, and keeps its memory. */
void column_clear(struct column *column);
bool column_is_all_zeros(const struct column *column);

static inline size_t column_plane_size(const struct column_plane *plane)
{
    return (size_t)(plane->next - plane->start);
}

static inline void column_plane_put(struct column_plane *plane, uint64_t byte)
{
    if (plane->next == plane->end)
        column_plane_grow(plane);
    *plane->next++ = (uint8_t)byte;
}

static inline void column_put(struct column *column, uint64_t value)
{
    struct column_plane *plane = column->planes;
    for (; __builtin_expect(value >= COLUMN_MORE, false); value >>= 7) {
        column_plane_put(plane, value | COLUMN_MORE);
        plane += plane < &column->planes[COLUMN_PLANES - 1];
    }
    column_plane_put(plane, value);
}

static inline size_t column_count(const struct column *column)
{
    return column_plane_size(&column->planes[0]);
}

/* Adds zeros until it has that many values. */
static inline void column_pad(struct column *column, size_t count)
{
    for (size_t i = column_count(column); i < count; i++)
        column_plane_put(&column->planes[0], 0);
}

struct column_cursor {
    struct {
        const uint8_t *next, *end;
    } planes[COLUMN_PLANES];
};

/* Past the end it gives 0 and sets `malformed`, which the caller can then test once for many values. */
static inline uint64_t column_byte(struct column_cursor *cursor, int plane, bool *malformed)
{
    if (__builtin_expect(cursor->planes[plane].next == cursor->planes[plane].end, 0)) {
        *malformed = true;
        return 0;
    }
    return *cursor->planes[plane].next++;
}

__attribute__((always_inline)) static inline uint64_t column_get(struct column_cursor *cursor,
                                                                 bool *malformed)
{
    uint64_t byte = column_byte(cursor, 0, malformed);
    if (byte < COLUMN_MORE)
        return byte;
    uint64_t value = byte - COLUMN_MORE;
    byte = column_byte(cursor, 1, malformed);
    int shift = 7;
    for (; byte >= COLUMN_MORE && shift < 63; shift += 7) {
        value |= (byte - COLUMN_MORE) << shift;
        byte = column_byte(cursor, 2, malformed);
    }
    return value | byte << shift;
}

/* Differences, as 0, -1, 1, -2, 2... */
static inline uint64_t zigzag(uint64_t difference)
{
    return difference << 1 ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t code)
{
    return code >> 1 ^ -(code & 1);
}

/* Swaps 0 with the value that was expected, so that a good guess costs nothing. It is its own inverse. */
static inline uint64_t swap_expected(uint64_t value, uint64_t expected)
{
    if (value == expected)
        return 0;
    return value ? value : expected;
}
