/*
 * A probe on a function's symbol measures the function only if every call of it, and no other, goes there,
 * and the work is done before it returns. The review of a --step warns where the file shows otherwise. It
 * first gathers the names to ask about, so that one pass over the debug information serves all steps.
 */
#pragma once

#include "binary/dwarf_functions.h"
#include "probes/planner.h"

/* Another name at a probed function's address, or a function that only jumps there, or that it jumps to. */
struct twin_candidate {
    const struct match *match;
    const struct symbol *other;
    const struct symbol *jumper; /* whichever of the two jumps; NULL if they share an address */
};

struct step_review {
    struct planner planner;
    const struct step_spec *spec;
    matches found;
    VECTOR(struct twin_candidate) candidates;
    const dwarf_functions *functions;
};

/* Warns once for each kind, and names the kind unless --step-name gives them. */
PRINTF_LIKE(4)
void step_review_warn(struct step_review *review, const char *function, bool is_wrong, const char *format,
                      ...);
/* NULL if the debug information does not define it. */
const struct dwarf_function *step_review_describe(const struct step_review *review,
                                                  const struct symbol *symbol);

/* twins.c */

void twins_find_candidates(struct step_review *review);
/* Whether it takes debug information to tell the candidate from an alias or a wrapper. */
bool twins_need_debug_information(const struct twin_candidate *candidate);
void twins_review(struct step_review *review);

/* futures.c */

void futures_review(struct step_review *review);

/* inlining.c */

void inlining_review(struct step_review *review);
