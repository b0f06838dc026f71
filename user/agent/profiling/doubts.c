#include "agent/profiling/doubts.h"

#include "agent/profiling/notices.h"
#include "agent/profiling/step_sources.h"
#include "base/log.h"

static bool ends_word(const char *at)
{
    return strchr(" :,;", *at) || (*at == '.' && (!at[1] || at[1] == ' '));
}

/* Whether `name` is the end of a path in the text or, if that is allowed, a word of it. */
static bool has_name(const char *text, const char *name, bool may_be_word)
{
    for (const char *at = text; name && *name && (at = strstr(at, name)); at++) {
        char before = at == text ? ' ' : at[-1];
        if ((before == '/' || (may_be_word && before == ' ')) && ends_word(at + strlen(name)))
            return true;
    }
    return false;
}

/* A warning about a source of steps names functions too, so there only a path stands for a program. */
static bool names_target(const struct doubt *doubt, const struct track *track, const struct target *target)
{
    string_id name = target->process && !doubt->source ? target->process->name : 0;
    return has_name(doubt->text, labels_get(&target->series->labels, LABEL_PROCESS), !doubt->source) ||
           has_name(doubt->text, catalog_string(track_stream(track)->catalog, name), true);
}

void doubts_add(doubt_list *doubts, const struct track *track, const struct table *targets,
                const struct event *warning)
{
    const struct event_stream *stream = track_stream(track);
    struct doubt doubt = {.text = notice_reword(catalog_string(stream->catalog, warning->warning.text)),
                          .source = warning->warning.source,
                          .kind = warning->warning.kind,
                          .time = stream->now,
                          .is_of_heap = warning->warning.heap_incomplete,
                          .is_of_steps = warning->warning.steps_incomplete,
                          .is_wrong = warning->warning.steps_wrong};
    table_for_each(struct target, target, targets)
        doubt.names_a_target |= names_target(&doubt, track, target);
    bool is_logged = true;
    vector_for_each(earlier, doubts)
        is_logged &= strcmp(earlier->text, doubt.text) != 0;
    (is_logged ? log_warning : log_debug)("%s", doubt.text);
    vector_push(doubts, doubt);
}

void doubts_free(doubt_list *doubts)
{
    vector_for_each(doubt, doubts)
        free(doubt->text);
    vector_free(doubts);
}

bool doubt_concerns(const struct doubt *doubt, const struct track *track, const struct target *target)
{
    if (!doubt->source)
        return names_target(doubt, track, target);
    /* The library that it names could be in any process that has this source. */
    return (!doubt->names_a_target || names_target(doubt, track, target)) &&
           step_sources_include(target->rule, catalog_string(track_stream(track)->catalog, doubt->source));
}

void doubts_report(const doubt_list *doubts, const struct track *track, const struct target *target)
{
    vector_for_each(doubt, doubts) {
        /* One that names neither a target nor a source may be about any process that ran when it came. */
        bool may_concern = !doubt->names_a_target && !doubt->source && doubt->time >= target->counted_from;
        if (!may_concern && !doubt_concerns(doubt, track, target))
            continue;
        if (doubt->is_of_heap)
            interval_coverage_add_warning(&target->series->coverage, doubt->text, false);
        if (doubt->is_of_steps)
            interval_coverage_add_warning(&target->series->coverage, doubt->text, true);
    }
}
