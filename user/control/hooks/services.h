/* What the hooks of all processes share. */
#pragma once

#include <stdint.h>

struct hook_services {
    struct hook_rings *rings;
    struct guardian *guardian; /* NULL until it is first needed */
    uint64_t sample_period_ns; /* of the CPU samples, by which the hooks' cost is known */
};
