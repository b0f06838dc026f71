/* What hooks need to know of a file. It is the same for every process that maps the file. */
#pragma once

#include "binary/landing.h"
#include "probes/probes.h"

struct planned_hook {
    const struct planned_allocator *allocator;
    struct hookable_function function;
    bool is_dispensable; /* every call that can allocate goes on to another function with a hook */
};

struct planned_marker {
    size_t probe; /* its place in the probe plan */
    struct hookable_marker marker;
};

/* An obstacle says why some of them can have no hook, as a clause. It is NULL if all can. */
struct hook_plan {
    bool is_made;
    VECTOR(struct planned_hook) hooks; /* one for each of the probe plan's allocator functions */
    VECTOR(struct planned_marker) markers;
    char *allocator_obstacle, *marker_obstacle;
};

void hook_plan_init(struct hook_plan *plan, const struct probe_plan *probes, struct binary *binary);
void hook_plan_deinit(struct hook_plan *plan);
