/*
 * The serials, kinds and ids of all steps. Kinds and ids are text from the target and may never repeat, so
 * only so many are kept.
 */
#pragma once

#include "decode/sideband.h"

struct step_names *step_names_create(struct catalog *catalog, struct sideband *sideband);
void step_names_destroy(struct step_names *names);

uint64_t step_names_next_serial(struct step_names *names);
/* Past the limit, every new kind is OVERFLOW_STEP_NAME. */
string_id step_names_kind(struct step_names *names, const char *name);
/* A plan's name or bucket. These have the same limit, but apart from kinds. */
string_id step_names_of_plan(struct step_names *names, const char *name);
/* Past the limit, it warns and gives none. */
string_id step_names_id(struct step_names *names, const char *text);
