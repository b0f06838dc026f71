/*
 * Writes results.quality.warnings. Whatever makes a figure wrong or partial ends up here, as a sentence that
 * says what happened and what to do. Private to this folder.
 */
#pragma once

#include "summary/budget_cuts.h"
#include "summary/results.h"
#include "track/track.h"

struct warnings;

struct warnings *warnings_create(struct results *results, const struct budget_cuts *cuts);
void warnings_destroy(struct warnings *warnings);

/* The text of an EVENT_WARNING. One that comes again is listed once. */
void warnings_add_from_capture(struct warnings *warnings, string_id text);
/* The rest of the results must be up to date. `damage` is why the source ended early, or NULL. */
void warnings_rewrite(struct warnings *warnings, const struct track *track, const char *damage);
