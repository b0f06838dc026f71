/* The gaps of a Poisson process, in whole numbers: the stub must leave the vector registers alone. */
#pragma once

#include "inprocess/poisson.h"

enum {
    GAP_FRACTION_BITS = 28
};

/* -log2(bits / 2^64), in fixed point. Squaring a number doubles its logarithm, which brings out one bit. */
static inline uint64_t gap_negative_log2(uint64_t bits)
{
    unsigned zeros = (unsigned)__builtin_clzll(bits | 1);
    uint64_t mantissa = (bits | 1) << zeros >> 32, fraction = 0; /* 1 is 2^31 */
    for (int i = 0; i < GAP_FRACTION_BITS; i++) {
        mantissa *= mantissa;
        fraction = fraction << 1 | mantissa >> 63;
        mantissa >>= 31 + (mantissa >> 63);
    }
    return ((uint64_t)(zeros + 1) << GAP_FRACTION_BITS) - fraction;
}

/* How many bytes go by unsampled. A block is sampled if it is larger than what is left of them. */
static inline uint64_t gap_draw(uint64_t *state, uint64_t interval)
{
    const uint64_t ln2 = 0xb17217f7d1cf79ab; /* times 2^64 */
    uint64_t logarithm = (uint64_t)((unsigned __int128)gap_negative_log2(poisson_random(state)) * ln2 >> 64);
    return (uint64_t)((unsigned __int128)logarithm * interval >> GAP_FRACTION_BITS);
}
