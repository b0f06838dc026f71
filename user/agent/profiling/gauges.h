/* Tells the metrics what is true of each service now: its memory, its open steps, and what is measured. */
#pragma once

#include "agent/profiling/doubts.h"

struct gauges;

/* All three are borrowed. */
struct gauges *gauges_create(const struct track *track, const doubt_list *doubts, struct stats *stats);
void gauges_destroy(struct gauges *gauges);

/* Adds what the capture has missed and cost since the last call. Returns the events lost meanwhile. */
uint64_t gauges_update_counters(struct gauges *gauges);

/* The first probes of this source have been placed. */
void gauges_add_source(struct gauges *gauges, string_id source);
void gauges_begin_step(struct gauges *gauges, const struct event *event, const struct attribution *by);
/* Returns the step's source, or 0 if that is not known. */
string_id gauges_end_step(struct gauges *gauges, const struct tracked_step *step);

/* Marks the figures of its service that warnings have put in doubt. An update does this for every target. */
void gauges_apply_doubts(const struct gauges *gauges, const struct target *target);
/* `targets` is a table of struct target, by pid. */
void gauges_update(const struct gauges *gauges, const struct table *targets);
