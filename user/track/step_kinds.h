/* The kinds of step that have been seen, by name, up to a limit. Private to this folder. */
#pragma once

#include "track/views.h"

struct step_kinds;

/* It starts with NO_STEP_NAME's kind, whose index is 0. The stream is borrowed. */
struct step_kinds *step_kinds_create(const struct event_stream *stream);
void step_kinds_destroy(struct step_kinds *kinds);

/* Adds the kind if it is new. Past the limit, all new names share OVERFLOW_STEP_NAME's kind. */
struct tracked_kind *step_kinds_named(struct step_kinds *kinds, string_id name);
/* Returns NULL past the last. */
struct tracked_kind *step_kinds_at(const struct step_kinds *kinds, uint32_t index);
