#include "base/radix_sort.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/guard.h"
#include "base/memory.h"

enum {
    DIGIT_BITS = 11,
    DIGIT_VALUES = 1 << DIGIT_BITS
};

static size_t digit_of(const uint64_t *item, unsigned shift)
{
    return *item >> shift & (DIGIT_VALUES - 1);
}

static void distribute(uint64_t *to, const uint64_t *from, size_t count, size_t words, unsigned shift)
{
    size_t places[DIGIT_VALUES + 1] = {0};
    for (size_t i = 0; i < count; i++)
        places[digit_of(from + i * words, shift) + 1]++;
    for (size_t digit = 1; digit < DIGIT_VALUES; digit++)
        places[digit] += places[digit - 1];
    for (size_t i = 0; i < count; i++)
        memcpy(to + places[digit_of(from + i * words, shift)]++ * words, from + i * words,
               words * sizeof(*from));
}

void radix_sort(void *items, size_t count, size_t item_size, unsigned ignored_bits)
{
    size_t words = item_size / sizeof(uint64_t);
    uint64_t *from = items, differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= from[i * words] ^ from[0];
    if (!(differing >> ignored_bits))
        return;
    AUTO_FREE uint64_t *spare = xreallocarray(NULL, count, item_size);
    for (unsigned shift = ignored_bits; shift < 64 && differing >> shift; shift += DIGIT_BITS) {
        uint64_t *to = from == spare ? items : spare;
        distribute(to, from, count, words, shift);
        from = to;
    }
    if (from == spare)
        memcpy(items, spare, count * item_size);
}
