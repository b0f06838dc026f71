/*
 * The pipelines that ran, each with its stages. A runtime that profiles a pipeline names its stages and
 * counts their memory. Otherwise the stages are the pipeline's parallel loops, which are known only by their
 * symbols.
 */
#pragma once

#include "figures/figure.h"

struct stage_figures {
    string_id name;
    struct figure samples, cpu_time;
    double share; /* the percentage of its pipeline's samples; NAN if that has none */
    /* The runtime itself counts these, so they rest on no signal of ours. They are NAN if it did not. */
    double active_threads; /* the mean */
    double allocations, allocated_bytes, peak_bytes;
};

struct pipeline_figures {
    struct stage_figures totals;   /* with the pipeline's name */
    const struct step_kind *steps; /* NULL if its runs could not be probed, as in JIT code */
    bool is_profiled;
    double runs;                         /* NAN if neither probes nor the runtime counted them */
    VECTOR(struct stage_figures) stages; /* most samples first */
};

typedef VECTOR(struct pipeline_figures) pipeline_list;

/* Most samples first. */
pipeline_list pipelines_of(const struct results *results);
void pipelines_free(pipeline_list *pipelines);
/* Those that fell in some pipeline's work, and that the list lacks because nothing tells which. */
uint64_t pipelines_unassigned_samples(const struct results *results);
