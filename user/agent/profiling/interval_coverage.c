#include "agent/profiling/interval_coverage.h"

#include "agent/profiling/sentences.h"
#include "base/units.h"

enum {
    MOST_WARNINGS = 3 /* that a profile quotes; the log has them all */
};

static void end_stretch(struct presence *presence, uint64_t now)
{
    if (now > presence->since && presence->is_on) {
        presence->was_on = true;
        presence->has_resumed |= presence->was_off;
        presence->ended_at = now;
    } else if (now > presence->since) {
        presence->was_off = true;
    }
    presence->since = now;
}

void presence_set(struct presence *presence, uint64_t now, bool is_on)
{
    end_stretch(presence, now);
    presence->is_on = is_on;
}

void tally_add(struct tally *tally, struct presence *presence, uint64_t now)
{
    end_stretch(presence, now);
    if (presence->was_off && presence->was_on) {
        tally->first_end = tally->cut++ ? MIN(tally->first_end, presence->ended_at) : presence->ended_at;
        tally->last_end = MAX(tally->last_end, presence->ended_at);
        tally->has_resumed |= presence->has_resumed;
    } else if (presence->was_off) {
        tally->absent++;
    }
    *presence = (struct presence){presence->is_on, now};
}

void interval_coverage_clear(struct interval_coverage *coverage)
{
    vector_free(&coverage->sources);
    vector_free(&coverage->heap_warnings);
    vector_free(&coverage->step_warnings);
    *coverage = (struct interval_coverage){0};
}

struct tally *interval_coverage_of_source(struct interval_coverage *coverage, string_id source)
{
    vector_for_each(known, &coverage->sources)
        if (known->name == source)
            return &known->tally;
    vector_push(&coverage->sources, (struct source_tally){source});
    return &vector_last(&coverage->sources)->tally;
}

void interval_coverage_add_warning(struct interval_coverage *coverage, const char *text, bool is_of_steps)
{
    __auto_type warnings = is_of_steps ? &coverage->step_warnings : &coverage->heap_warnings;
    vector_for_each(known, warnings)
        if (*known == text)
            return;
    if (warnings->count < MOST_WARNINGS)
        vector_push(warnings, text);
}

/* Words */

static char *time_text(const struct tally *tally, uint64_t start)
{
    if (tally->has_resumed)
        return xstrdup("for a part of the interval");
    struct formatted first = format_duration(tally->first_end - start);
    struct formatted last = format_duration(tally->last_end - start);
    return strcmp(first.text, last.text) == 0
               ? xasprintf("until %s into the interval", first.text)
               : xasprintf("until between %s and %s into the interval", first.text, last.text);
}

/* Such as "until 237.0 ms into the interval in 2 of 5 processes", or NULL if nothing is missing. */
static char *tally_text(const struct tally *tally, uint32_t all, uint64_t start)
{
    if (!tally->cut && !tally->absent)
        return NULL;
    if (!tally->cut)
        return xasprintf("in %u of %u processes", all - tally->absent, all);
    AUTO_FREE char *time = time_text(tally, start);
    if (tally->cut == all)
        return TAKE(time);
    return tally->absent ? xasprintf("%s in %u of %u processes, and not at all in %u", time, tally->cut, all,
                                     tally->absent)
                         : xasprintf("%s in %u of %u processes", time, tally->cut, all);
}

static bool has_live_blocks(const struct profile *profile)
{
    vector_for_each(sample, &profile->samples)
        if (sample->values[HEAP_INUSE_OBJECTS] > 0)
            return true;
    return false;
}

static void describe_heap(const struct interval_coverage *coverage, uint64_t end, struct profile *profile)
{
    uint32_t running = coverage->with_live_heap + coverage->without_live_heap;
    if (coverage->is_heap_dropped)
        sentences_add(&profile->shortfall, "Allocator probes were dropped to stay within max_overhead.");
    /* A total of 0 would be taken for that of the processes that are not measured, too. */
    profile->lacks_live_heap = coverage->without_live_heap && !has_live_blocks(profile);
    if (coverage->without_live_heap)
        sentences_add(
            &profile->shortfall, "At the interval's end the live heap was known in %u of %u processes%s.",
            coverage->with_live_heap, running, profile->lacks_live_heap ? ", so inuse_* is left out" : "");
    if (coverage->with_missed_heap_events)
        sentences_add(
            &profile->shortfall,
            "Allocations or frees may have been missed since tracing began in %u of %u processes, so "
            "inuse_* may be too low or too high.",
            coverage->with_missed_heap_events, running);
    vector_for_each(warning, &coverage->heap_warnings)
        sentences_add(&profile->shortfall, "The heap is in doubt: %s", *warning);
    if (coverage->with_live_heap && !profile->lacks_live_heap)
        sentences_add(&profile->scope, "inuse_* counts only blocks allocated since tracing began, %s%s ago.",
                      coverage->with_live_heap > 1 ? "at least " : "",
                      format_duration(end - coverage->heap_began_at).text);
}

/* Every sample is labelled with its step, so what is wrong with steps concerns every kind of profile. */
static void describe_steps(const struct interval_coverage *coverage, const struct catalog *catalog,
                           uint64_t start, struct profile *profile)
{
    vector_for_each(source, &coverage->sources) {
        AUTO_FREE char *part = tally_text(&source->tally, coverage->processes, start);
        if (part)
            sentences_add(
                &profile->shortfall,
                "Steps of %s %s, to stay within max_overhead; the rest of their work lacks its step "
                "label.",
                catalog_string(catalog, source->name), part);
    }
    vector_for_each(warning, &coverage->step_warnings)
        sentences_add(&profile->shortfall, "Step labels are in doubt: %s", *warning);
}

void interval_coverage_describe(const struct interval_coverage *coverage, const struct batch *batch,
                                uint64_t start, struct profile *profile)
{
    static const char *const subjects[PROFILE_KIND_COUNT] = {[PROFILE_CPU] = "CPU samples",
                                                             [PROFILE_OFF_CPU] = "Waits",
                                                             [PROFILE_HEAP] = "Heap",
                                                             [PROFILE_GROWTH] = "Page faults"};
    AUTO_FREE char *part = tally_text(&coverage->profiles[profile->kind], coverage->processes, start);
    if (part)
        sentences_add(&profile->shortfall, "%s %s.", subjects[profile->kind], part);
    if (profile->kind == PROFILE_HEAP)
        describe_heap(coverage, start + batch->duration_ns, profile);
    if (profile->kind == PROFILE_OFF_CPU && coverage->without_wait_stacks)
        sentences_add(&profile->shortfall,
                      "Waits have no stacks in %u of %u processes, to stay within max_overhead.",
                      coverage->without_wait_stacks, coverage->processes);
    describe_steps(coverage, batch->catalog, start, profile);
    if (coverage->gap_time)
        sentences_add(
            &profile->shortfall,
            "Its processes ran for %s without some of their probes, so allocations and steps may be "
            "missing.",
            format_duration(coverage->gap_time).text);
    if (coverage->found_late)
        sentences_add(&profile->scope,
                      "%u of %u processes count only from when the agent found them, in this interval.",
                      coverage->found_late, coverage->processes);
}
