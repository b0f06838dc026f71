/* Sums one capture's events into profiles, for each set of labels, and into the metrics. */
#pragma once

#include <sys/types.h>

#include "agent/config/config.h"
#include "agent/metrics/stats.h"
#include "agent/profiling/profile.h"
#include "event/consumer.h"

struct profiler;

/* Both are borrowed. */
struct profiler *profiler_create(struct catalog *catalog, struct stats *stats);
void profiler_destroy(struct profiler *profiler);
DEFINE_GUARD(struct profiler *, profiler_destroy)

struct consumer *profiler_consumer(struct profiler *profiler);

/* Comes before the process's first event. Called again, it changes the labels, which it takes over. */
void profiler_follow(struct profiler *profiler, pid_t pid, const struct rule *rule, struct labels labels);
/* Its first probes are in place. */
void profiler_set_attached(struct profiler *profiler, pid_t pid);
/* Its events are ignored from now on. An exit has the same effect. */
void profiler_forget(struct profiler *profiler, pid_t pid);
/* The next process that has called exec or exited since this was last asked, or 0. */
pid_t profiler_next_change(struct profiler *profiler, bool *has_exited);

void profiler_update_gauges(struct profiler *profiler);
/* Ends the interval at the last event delivered. The batch's labels last until the next call. */
struct batch profiler_cut(struct profiler *profiler);
