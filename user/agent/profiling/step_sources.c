#include "agent/profiling/step_sources.h"

bool step_sources_next(const struct rule *rule, struct source_cursor *cursor)
{
    cursor->name = probe_request_source_name(rule->probes, GROUP_MARKERS + cursor->next++);
    if (!*cursor->name)
        return false;
    /* The rule has it as "step = handle_request". */
    cursor->is_asked_for = false;
    vector_for_each(setting, &rule->probe_settings.list)
        cursor->is_asked_for |= strcasecmp(strchr(*setting, '=') + 2, cursor->name) == 0;
    return true;
}

bool step_sources_include(const struct rule *rule, const char *name)
{
    for (struct source_cursor source = {0}; step_sources_next(rule, &source);)
        if (strcmp(source.name, name) == 0)
            return true;
    return false;
}
