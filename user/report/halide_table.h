/* Halide's pipelines with their Funcs or, in builds without the profile feature, their parallel loops. */
#pragma once

#include "analysis/results.h"

struct halide_row {
    char *name;
    struct halide_func figures; /* for a loop, only the samples */
};

struct halide_pipeline {
    char *name;
    const struct step_kind *runs; /* NULL if they could not be probed */
    bool is_profiled;
    struct halide_func totals;
    VECTOR(struct halide_row) rows; /* most samples first */
};

typedef VECTOR(struct halide_pipeline) halide_table;

/* Most samples first. */
halide_table halide_table_of(const struct results *results);
void halide_table_free(halide_table *table);

/* The hooks that tell of memory can be probed wherever those that tell of runs can: not in JIT code. */
static inline bool halide_has_memory(const struct halide_pipeline *pipeline)
{
    return pipeline->is_profiled && (pipeline->runs || pipeline->totals.allocations);
}
