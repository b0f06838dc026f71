/* The error of a sum that is estimated from a sample, as heapstep's reports give it. */
#pragma once

#include <math.h>

/* What one sample adds to the variance of a sum, if it stands for `count` things that come to `value`. */
static inline double estimate_variance(double value, double count)
{
    return count > 1 ? value * value * (1 - 1 / count) : 0;
}

/*
 * The truth is within this of the estimate, 19 times in 20. `unit` is what one more sample would add, which
 * gives an estimate of 0 an error too. The result is NAN if `unit` is 0, for not known.
 */
static inline double estimate_error(double variance, double unit)
{
    const double z_squared = 1.96 * 1.96, half = z_squared * unit / 2;
    return unit > 0 ? half + sqrt(z_squared * variance + half * half) : NAN;
}
