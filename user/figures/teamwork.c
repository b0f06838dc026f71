#include "figures/teamwork.h"

#include "figures/number_text.h"

enum {
    LEAST_SPINNING_SAMPLES = 5
};

/* Kinds from one source are traced over the same time. Those of several may not be, if any was cut. */
struct figure teamwork_total_self(const struct results *results)
{
    const struct step_kind *first = NULL;
    bool is_cut = false, has_several_sources = false;
    double total = 0;
    vector_for_each(entry, &results->kinds) {
        const struct step_kind *kind = *entry;
        if (!kind->selected || !kind->count)
            continue;
        first = first ?: kind;
        has_several_sources |= kind->source != first->source;
        is_cut |= coverage_of_kind(results, SIGNAL_STEPS, kind).is_cut;
        total += (double)kind->team.self;
    }
    return (struct figure){total > 0 && !(is_cut && has_several_sources) ? total : NAN};
}

struct teamwork_figures teamwork_of_kind(const struct results *results, const struct step_kind *kind,
                                         struct figure total_self)
{
    const struct teamwork *team = &kind->team;
    struct figure_coverage steps = coverage_of_kind(results, SIGNAL_STEPS, kind),
                           sched = coverage_of_kind(results, SIGNAL_SCHED, kind);
    /* Like the kind's own times, these are set against its wall time, so a part of them will not do. */
    sched.is_measured &= kind->count && !sched.is_cut;
    struct figure_coverage workers = sched;
    workers.is_measured &= team->has_workers;
    double self = kind->count ? (double)team->self : NAN;
    struct figure spinning = figure_cpu_time(results, kind->spinning_samples);
    spinning.value = results->knows_spinning ? spinning.value : NAN;
    return (struct teamwork_figures){
        .self = figure_of(steps, self),
        .self_share = figure_of(steps, 100 * self / total_self.value),
        .worker_cpu = figure_of(workers, (double)team->workers.on_cpu),
        .worker_runnable = figure_of(workers, (double)team->workers.runnable),
        .shared_worker_cpu = figure_of(workers, (double)effort_subtract(team->at_most, team->workers).on_cpu),
        .busy_threads = figure_of(sched, team->span ? (double)team->busy / (double)team->span : NAN),
        .spinning = spinning,
    };
}

char *teamwork_crowding(const struct teamwork *team, const struct times *times)
{
    double threads = team->span ? (double)team->busy / (double)team->span : 0;
    uint64_t runnable = times->runnable + team->at_most.runnable,
             on_cpu = times->on_cpu + team->at_most.on_cpu;
    if (!team->cpus || threads < team->cpus + 0.5 || runnable < on_cpu / 5)
        return NULL;
    return xasprintf("%s busy threads on %s CPU%s", COUNT(threads), COUNT(team->cpus), PLURAL(team->cpus));
}

static void append(char **text, char *phrase)
{
    AUTO_FREE char *before = *text;
    AUTO_FREE char *added = phrase;
    *text = !added ? TAKE(before) : before ? xasprintf("%s; %s", before, added) : TAKE(added);
}

static char *waiting_text(const struct step_kind *kind)
{
    if (kind->waited_for_workers <= times_wall(&kind->times) / 5)
        return NULL;
    return xasprintf("its thread waits for workers %s of the time",
                     PERCENT(kind->waited_for_workers, times_wall(&kind->times)));
}

static char *spinning_text(const struct step_kind *kind)
{
    if (kind->spinning_samples < LEAST_SPINNING_SAMPLES || kind->spinning_samples < kind->samples / 10)
        return NULL;
    return xasprintf("spinning in at least %s of %s CPU samples", COUNT(kind->spinning_samples),
                     COUNT(kind->samples));
}

char *teamwork_causes(const struct results *results, const struct step_kind *kind)
{
    char *text = NULL;
    struct figure_coverage sched = coverage_of_kind(results, SIGNAL_SCHED, kind);
    if (sched.is_measured && !sched.is_cut) {
        append(&text, waiting_text(kind));
        append(&text, teamwork_crowding(&kind->team, &kind->times));
    }
    append(&text, spinning_text(kind));
    return text;
}
