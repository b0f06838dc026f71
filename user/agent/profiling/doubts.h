/*
 * What capture's warnings have said against the figures, and of which targets. A warning has no pid, since it
 * is given once for all processes of a program. But it names that program, or else a library.
 */
#pragma once

#include "agent/profiling/target.h"

struct doubt {
    char *text;             /* in the terms of the agent's configuration */
    string_id source, kind; /* of the steps that it is about; 0 for any */
    uint64_t time;
    bool is_of_heap, is_of_steps;
    bool is_wrong; /* the steps' figures are not just incomplete, but may be of something else */
    bool names_a_target;
};

/* Capture gives only so many warnings, which bounds this. */
typedef VECTOR(struct doubt) doubt_list;

/* Also logs it. `targets` is a table of struct target. */
void doubts_add(doubt_list *doubts, const struct track *track, const struct table *targets,
                const struct event *warning);
void doubts_free(doubt_list *doubts);

bool doubt_concerns(const struct doubt *doubt, const struct track *track, const struct target *target);
/* Adds those that concern the target to its series. Call it before target_report_coverage(). */
void doubts_report(const doubt_list *doubts, const struct track *track, const struct target *target);
