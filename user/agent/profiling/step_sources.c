#include "agent/profiling/step_sources.h"

bool step_sources_next(const struct rule *rule, struct source_cursor *cursor)
{
    unsigned group = GROUP_MARKERS + cursor->next++;
    if (group == GROUP_MARKERS) {
        cursor->name = "markers";
        return true;
    }
    /* Such as "--step handle_request", which a rule has as "step = handle_request". */
    const char *space = strchr(probe_request_group_name(rule->probes, group), ' ');
    if (!space)
        return false;
    cursor->name = space + 1;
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
