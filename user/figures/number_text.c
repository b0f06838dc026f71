#include "figures/number_text.h"

#include <stdio.h>

uint64_t nearest_count(double value)
{
    return value >= 0x1p64 ? UINT64_MAX : value > 0 ? (uint64_t)round(value) : 0;
}

struct formatted format_value(enum figure_unit unit, double value)
{
    struct formatted result = {"-"};
    if (isnan(value))
        return result;
    switch (unit) {
    case UNIT_COUNT:
        return format_count(nearest_count(value));
    case UNIT_BYTES:
        return format_size(value);
    case UNIT_NS:
        return format_duration(nearest_count(value));
    case UNIT_PERCENT:
        snprintf(result.text, sizeof(result.text), "%.0f%%", value);
        break;
    }
    return result;
}

struct formatted format_change(enum figure_unit unit, double change)
{
    const char *sign = change > 0 ? "+" : change < 0 ? "-" : "";
    struct formatted result;
    snprintf(result.text, sizeof(result.text), "%s%.30s", sign, format_value(unit, fabs(change)).text);
    return result;
}

struct formatted format_estimate(enum figure_unit unit, struct figure figure)
{
    struct formatted value = format_value(unit, figure.value), result = value;
    if (!figure_is_known(figure) || figure.error == 0)
        return result;
    /* A share of 0 has no meaning, and one of several hundred percent is hard to read. */
    struct formatted error = isnan(figure.error) ? (struct formatted){"?"}
                             : figure.error < figure.value
                                 ? format_value(UNIT_PERCENT, ceil(100 * figure.error / figure.value))
                                 : format_value(unit, figure.error);
    snprintf(result.text, sizeof(result.text), "%.14s ±%.14s", value.text, error.text);
    return result;
}

struct formatted format_ratio(double before, double after)
{
    struct formatted result = {""};
    if (before > 0 && !isnan(after) && after != before)
        snprintf(result.text, sizeof(result.text), "%+.1f%%", 100 * (after - before) / before);
    return result;
}

struct formatted format_percent(double part, double total)
{
    return format_value(UNIT_PERCENT, total > 0 ? 100 * part / total : NAN);
}
