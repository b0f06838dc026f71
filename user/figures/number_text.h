/* Figures as people read them. base/units.h has the plain forms of sizes, durations and counts. */
#pragma once

#include "base/units.h"
#include "figures/figure.h"

enum figure_unit {
    UNIT_COUNT,
    UNIT_BYTES,
    UNIT_NS,
    UNIT_PERCENT
};

/* These give `-` for NAN. */
struct formatted format_value(enum figure_unit unit, double value);
struct formatted format_change(enum figure_unit unit, double change); /* +1.5 KiB */
struct formatted format_estimate(enum figure_unit unit,
                                 struct figure figure); /* 3.5 MiB ±12%, 0 B ±1.9 MiB */

struct formatted format_ratio(double before, double after); /* +12.5%, or nothing if there is none */
struct formatted format_percent(double part, double total); /* 58%, or `-` if the total is 0 */

/* The nearest count; 0 for anything negative or not a number. */
uint64_t nearest_count(double value);

/* Short forms for the arguments of a format. */
#define SIZE(bytes) (format_size((double)(bytes)).text)
#define DURATION(nanoseconds) (format_duration(nanoseconds).text)
#define COUNT(count) (format_count(nearest_count((double)(count))).text)
#define PERCENT(part, total) (format_percent((double)(part), (double)(total)).text)
#define GROWTH(bytes) (format_change(UNIT_BYTES, (double)(bytes)).text)
#define ESTIMATE(bytes) (format_estimate(UNIT_BYTES, bytes).text)
#define FIGURE(unit, figure) (format_value(unit, (figure).value).text)
#define PLURAL(count) (nearest_count((double)(count)) == 1 ? "" : "s")
