/* Where a kind of step spends its own time, and what its worker threads do meanwhile. */
#pragma once

#include "figures/figure.h"

struct teamwork_figures {
    struct figure self;       /* its wall time without the steps inside it, and the time that it awaited */
    struct figure self_share; /* a percentage of that of all the selected kinds */
    /* These three are unknown without process scope. The last may be this kind's, or that of others. */
    struct figure worker_cpu, worker_runnable, shared_worker_cpu;
    struct figure busy_threads; /* of its process, on average */
    struct figure spinning;     /* CPU time, at least */
};

/* Adding up the kinds' self time is left to the caller, so that a table of them takes linear time. */
struct figure teamwork_total_self(const struct results *results);
struct teamwork_figures teamwork_of_kind(const struct results *results, const struct step_kind *kind,
                                         struct figure total_self);

/* `4 busy threads on 2 CPUs`, if that is why it waited for a CPU. Otherwise NULL. The caller frees it. */
char *teamwork_crowding(const struct teamwork *team, const struct times *times);
/* What its shares of time on CPU, runnable and blocked would not show, or NULL. The caller frees it. */
char *teamwork_causes(const struct results *results, const struct step_kind *kind);
