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

struct column {
    VECTOR(uint8_t) planes[COLUMN_PLANES];
    uint64_t bits_seen;
};

static inline void column_put(struct column *column, uint64_t value)
{
    column->bits_seen |= value;
    int plane = 0;
    for (; value >= COLUMN_MORE; value >>= 7, plane += plane < COLUMN_PLANES - 1)
        vector_push(&column->planes[plane], (uint8_t)(value | COLUMN_MORE));
    vector_push(&column->planes[plane], (uint8_t)value);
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
