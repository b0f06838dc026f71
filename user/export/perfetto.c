/* A Perfetto trace: each thread's steps, states and samples, and counters of memory. */
#include <math.h>

#include "base/clock.h"
#include "export/analyse.h"
#include "export/event_fields.h"
#include "export/perfetto_stream.h"
#include "report/trust.h"

/* A counter keeps only the highest and the last value of each such window. */
#define COUNTER_WINDOW_NS (100 * NS_PER_US)

struct reading {
    uint64_t time, value;
};

struct counter {
    const char *name;
    uint64_t track; /* 0 until its first value */
    struct reading highest, last;
};

struct interval {
    uint64_t begin, end;
};

struct process_tracks {
    uint64_t track, resident;
};

struct thread_tracks {
    uint64_t steps, states;
    VECTOR(struct interval) written; /* the steps that an open step could still cross, oldest first */
};

struct timeline {
    struct observer observer;
    struct perfetto_stream stream;
    const struct results *results;
    uint64_t last_track;
    struct table processes, threads; /* by the address of the analysis's own */
    struct counter live, allocated;
};

static struct timeline *timeline_of(struct observer *observer)
{
    return CONTAINER_OF(observer, struct timeline, observer);
}

static void timeline_deinit(struct timeline *timeline)
{
    table_for_each(struct thread_tracks, tracks, &timeline->threads)
        vector_free(&tracks->written);
    table_free(&timeline->threads);
    table_free(&timeline->processes);
    perfetto_stream_deinit(&timeline->stream);
}

static const char *text_of(const struct timeline *timeline, string_id id)
{
    return catalog_string(timeline->results->catalog, id);
}

static uint64_t new_track(struct timeline *timeline, uint64_t parent, const char *name)
{
    perfetto_declare_track(&timeline->stream, ++timeline->last_track, parent, name);
    return timeline->last_track;
}

static struct process_tracks *process_tracks(struct timeline *timeline, const struct process *process,
                                             bool rename)
{
    bool added;
    struct process_tracks *tracks = table_insert(&timeline->processes, (uintptr_t)process, &added);
    if (added)
        tracks->track = ++timeline->last_track;
    if (added || rename)
        perfetto_declare_process(&timeline->stream, tracks->track, process->pid,
                                 text_of(timeline, process->name));
    return tracks;
}

static struct thread_tracks *thread_tracks(struct timeline *timeline, const struct thread *thread,
                                           bool rename)
{
    bool added;
    struct thread_tracks *tracks = table_insert(&timeline->threads, (uintptr_t)thread, &added);
    if (added)
        tracks->steps = ++timeline->last_track;
    if (added || rename) {
        process_tracks(timeline, thread->process, rename);
        perfetto_declare_thread(&timeline->stream, tracks->steps, thread->pid, thread->tid,
                                text_of(timeline, thread->name));
    }
    return tracks;
}

static void counter_flush(struct timeline *timeline, const struct counter *counter)
{
    if (!counter->track)
        return;
    if (counter->highest.value > counter->last.value)
        perfetto_write_counter(&timeline->stream, counter->track, counter->highest.time,
                               counter->highest.value);
    perfetto_write_counter(&timeline->stream, counter->track, counter->last.time, counter->last.value);
}

static void counter_set(struct timeline *timeline, struct counter *counter, struct reading reading)
{
    if (!counter->track || reading.time / COUNTER_WINDOW_NS != counter->last.time / COUNTER_WINDOW_NS) {
        counter_flush(timeline, counter);
        counter->highest = reading;
    }
    if (!counter->track) {
        counter->track = ++timeline->last_track;
        perfetto_declare_bytes(&timeline->stream, counter->track, 0, counter->name);
    }
    if (reading.value > counter->highest.value)
        counter->highest = reading;
    counter->last = reading;
}

static int on_start(struct observer *self, const struct results *results)
{
    timeline_of(self)->results = results;
    return 0;
}

static int on_released(struct observer *self, const struct block_fact *block)
{
    struct timeline *timeline = timeline_of(self);
    counter_set(timeline, &timeline->live, (struct reading){block->time, block->held_bytes});
    return 0;
}

static int on_allocated(struct observer *self, const struct block_fact *block)
{
    struct timeline *timeline = timeline_of(self);
    counter_set(timeline, &timeline->allocated,
                (struct reading){block->time, timeline->allocated.last.value + block->weight});
    return on_released(self, block);
}

/* Steps come as they end. Those of fibers can cross, and on one track Perfetto would mix up their ends. */
static bool nests(struct thread_tracks *tracks, const struct step *step)
{
    size_t kept = tracks->written.count;
    while (kept && tracks->written.items[kept - 1].begin > step->begin)
        kept--;
    if (kept && tracks->written.items[kept - 1].end > step->begin)
        return false;
    tracks->written.count = step->depth ? kept : 0;
    vector_push(&tracks->written, (struct interval){step->begin, step->end});
    return true;
}

/* Leaves out a figure that was not measured. */
static struct perfetto_argument figure(const char *name, bool measured, uint64_t number)
{
    return (struct perfetto_argument){name, measured ? NULL : "", (int64_t)number};
}

static int on_step(struct observer *self, const struct step *step)
{
    struct timeline *timeline = timeline_of(self);
    bool has_heap = process_heap_is_traced(step->thread->process);
    bool is_split = timeline->results->quality.has_sched && !step->times.unknown;
    struct thread_tracks *tracks = thread_tracks(timeline, step->thread, false);
    struct perfetto_slice slice = {
        .track =
            nests(tracks, step) ? tracks->steps : new_track(timeline, tracks->steps, "overlapping steps"),
        .begin = step->begin,
        .end = step->end,
        .name = step->kind->name,
        .arguments =
            {
                figure("number", true, step->number),
                {"id", text_of(timeline, step->id)},
                {"ending", step->ending == STEP_RETURNED ? "" : step_ending_names[step->ending]},
                figure("on_cpu_ns", is_split, step->times.on_cpu),
                figure("runnable_ns", is_split, step->times.runnable),
                figure("blocked_ns", is_split, step->times.blocked),
                figure("page_faults", step->has_counters, step->page_faults),
                figure("allocations", has_heap, (uint64_t)llround(step->allocations)),
                figure("allocated_bytes", has_heap, step->allocated_bytes),
            },
    };
    perfetto_write_slice(&timeline->stream, &slice);
    return 0;
}

static int on_span(struct observer *self, const struct span_fact *span)
{
    struct timeline *timeline = timeline_of(self);
    if (span->end <= span->begin || !timeline->results->quality.has_sched)
        return 0;
    struct thread_tracks *tracks = thread_tracks(timeline, span->by.thread, false);
    if (!tracks->states)
        tracks->states = new_track(timeline, tracks->steps, "state");
    struct perfetto_slice slice = {tracks->states, span->begin, span->end, "on CPU"};
    const char *other = text_of(timeline, span->other_name);
    char blocked[32];
    if (span->state == THREAD_RUNNABLE) {
        slice.name = span->throttled ? "runnable (throttled)" : "runnable";
        slice.arguments[0] = (struct perfetto_argument){"cpu_was_running", other};
    } else if (span->state == THREAD_BLOCKED) {
        snprintf(blocked, sizeof(blocked), "blocked (%s)", wait_reason_names[span->reason]);
        slice.name = blocked;
        slice.arguments[0] = (struct perfetto_argument){"woken_by", other};
    }
    perfetto_write_slice(&timeline->stream, &slice);
    return 0;
}

static void write_resident(struct timeline *timeline, const struct event *event)
{
    const struct process *process = NULL;
    for (size_t i = timeline->results->processes.count; i-- && !process;) {
        if (timeline->results->processes.items[i]->pid == event->pid)
            process = timeline->results->processes.items[i];
    }
    if (!process)
        return;
    struct process_tracks *tracks = process_tracks(timeline, process, false);
    if (!tracks->resident) {
        tracks->resident = ++timeline->last_track;
        perfetto_declare_bytes(&timeline->stream, tracks->resident, tracks->track, "Resident memory");
    }
    perfetto_write_counter(&timeline->stream, tracks->resident, event->time, event->memory->resident * 1024);
}

static int on_event(struct observer *self, const struct event *event, const struct attribution *by)
{
    struct timeline *timeline = timeline_of(self);
    if (event->type == EVENT_MEMORY)
        write_resident(timeline, event);
    if (event->type == EVENT_SAMPLE && by->thread) {
        thread_tracks(timeline, by->thread, false);
        perfetto_write_sample(&timeline->stream, event);
    }
    return 0;
}

static void finish(struct timeline *timeline)
{
    const struct results *results = timeline->results;
    counter_flush(timeline, &timeline->live);
    counter_flush(timeline, &timeline->allocated);
    vector_for_each(thread, &results->threads) {
        if (table_find(&timeline->threads, (uintptr_t)*thread))
            thread_tracks(timeline, *thread, true);
    }
    AUTO_FREE char *trust = trust_sentence(results);
    struct perfetto_slice whole = {new_track(timeline, 0, "Trace quality"), results->begin, results->end,
                                   trust};
    perfetto_write_slice(&timeline->stream, &whole);
    vector_for_each(warning, &results->quality.warnings) {
        whole.track = new_track(timeline, 0, "Warning");
        whole.name = *warning;
        perfetto_write_slice(&timeline->stream, &whole);
    }
}

static int write_perfetto(struct export_source *source, FILE *out)
{
    AUTO(timeline_deinit)
    struct timeline timeline = {
        .observer = {.start = on_start,
                     .event = on_event,
                     .allocated = on_allocated,
                     .freed = on_released,
                     .abandoned = on_released,
                     .step = on_step,
                     .span = on_span},
        .processes = TABLE_OF(struct process_tracks),
        .threads = TABLE_OF(struct thread_tracks),
        .live.name = "Live heap",
        .allocated.name = "Allocated so far",
    };
    perfetto_stream_init(&timeline.stream, out, source->catalog);
    GUARD(analysis_destroy) struct analysis *analysis = export_analyse(source, &timeline.observer);
    if (!analysis)
        return -EIO;
    finish(&timeline);
    return 0;
}

const struct export_format perfetto_format = {"perfetto", 60, "A timeline for ui.perfetto.dev", true,
                                              write_perfetto};
REGISTER(exports, perfetto_format);
