/*
 * The sums over a whole trace, live or replayed, from which reports are made. A summary is an observer of a
 * track, which it owns. Its memory grows with the number of processes, threads and distinct stacks.
 */
#pragma once

#include "summary/results.h"
#include "track/track.h"

struct summary;

/* `filter` may be NULL, which selects everything. It must outlive the summary. */
struct summary *summary_create(const struct filter *filter);
void summary_destroy(struct summary *summary);
DEFINE_GUARD(struct summary *, summary_destroy)

/* An observer that is added to it hears each fact after the summary has. */
struct track *summary_track(struct summary *summary);
struct consumer *summary_consumer(struct summary *summary);

/* The pointer is valid as long as the summary. The results are whole only after one of the next two calls. */
const struct results *summary_results(const struct summary *summary);
/* For live views: brings the results up to the latest event. */
void summary_refresh(struct summary *summary);
/*
 * Call it once, after the last event. It finishes the track, and fails only if another observer does, or if
 * the filter names a domain that the trace lacks.
 */
int summary_finish(struct summary *summary);

/*
 * The source ended early, so `reason` becomes a warning and quality.complete false. Call it before finishing.
 */
void summary_mark_damaged(struct summary *summary, const char *reason);
