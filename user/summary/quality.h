/* Says what the figures can be trusted for, by filling in `struct quality`. warnings.h puts it into words. */
#pragma once

#include "base/exit_status.h"
#include "summary/results.h"

/* Call it after history_refresh(). `is_damaged` means that the source of the events ended early. */
void quality_judge(struct results *results, const struct event_stream *stream, bool is_damaged);

static inline struct formatted quality_killer_of(const struct process *process)
{
    return exit_status_killer((int)process->status, process->was_oom_killed);
}

/* The process with the most resident growth that neither its heap nor fragmentation explains, or NULL. */
const struct process *quality_worst_unseen_heap(const struct results *results);
