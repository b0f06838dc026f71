/* The sources of steps that a rule's processes may have, by the names that events give them. */
#pragma once

#include "agent/config/config.h"

struct source_cursor {
    unsigned next;
    const char *name;
    bool is_asked_for; /* the rule names it, whereas markers and some presets apply wherever they are found */
};

/* Start with a zeroed cursor. */
bool step_sources_next(const struct rule *rule, struct source_cursor *cursor);
bool step_sources_include(const struct rule *rule, const char *name);
