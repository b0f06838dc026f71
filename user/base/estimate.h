/* The error of a sum that is estimated from a sample. */
#pragma once

#include <math.h>
#include <stdint.h>

/* What one sample adds to the variance of a sum, if it stands for `count` things that come to `value`. */
static inline double estimate_variance(double value, double count)
{
    return count > 1 ? value * value * (1 - 1 / count) : 0;
}

/*
 * The truth is within this of the estimate, 19 times in 20. `unit` is what one more sample would add; if it
 * is 0, for not known, the result is NAN. The usual 1.96 * sqrt(variance) would give an estimate of 0 no
 * error, since the variance comes from the same samples. This is the upper side of the score interval for a
 * Poisson count instead: nearly the same for many samples, and 3.84 units for none.
 */
static inline double estimate_error(double variance, double unit)
{
    const double z_squared = 1.96 * 1.96, half = z_squared * unit / 2;
    return unit > 0 ? half + sqrt(z_squared * fmax(variance, 0) + half * half) : NAN;
}

/* The mean bytes between samples, from a block whose chance of being sampled was 1 - exp(-size / interval).
 */
static inline uint64_t estimate_interval(uint64_t size, double chance)
{
    return (uint64_t)round((double)size / -log1p(-chance));
}
