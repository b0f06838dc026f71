/* The sections of the steps view and the slow view that tell of self time, workers and spinning. */
#pragma once

#include "report/text/page.h"

/* The kinds by self time. It prints nothing if that would only repeat their wall times. */
void teamwork_view_print_table(struct page *page);
/* A line for each of the first kinds by self time that has causes, as figures/teamwork.h gives them. */
void teamwork_view_print_causes(struct page *page, size_t most);
/* These two print lines only if there is something to say. */
void teamwork_view_print_kind(struct page *page, const struct step_kind *kind);
void teamwork_view_print_step(struct page *page, const struct step *step);
/* The reason, after `4 busy threads on 2 CPUs` if that held during the step. */
const char *teamwork_view_crowded(struct page *page, const struct step *step, const char *reason);
