/* What hooks need to know of a file. It is the same for every process that maps the file. */
#pragma once

#include "binary/landing.h"
#include "probes/probes.h"

struct planned_hook {
    const struct planned_allocator *allocator;
    struct hookable_function function;
};

struct hook_plan {
    VECTOR(struct planned_hook) hooks; /* one for each of the probe plan's allocator functions */
    char *obstacle;                    /* why some function can have none, as a clause; or NULL */
};

void hook_plan_init(struct hook_plan *plan, const struct probe_plan *probes, struct binary *binary);
void hook_plan_deinit(struct hook_plan *plan);
