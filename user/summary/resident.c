#include "summary/resident.h"

#include "summary/pins.h"
#include "summary/task_sums.h"

enum {
    READINGS_MAX = 64,
    STEADY_NS = 100000000,
    BLOCK_OVERHEAD = 32, /* an allocator's header and rounding, which is not fragmentation */
    NOTABLE = 8 << 20,   /* less growth than this is not worth a diagnosis */
};

/* What the probes have seen of a process's memory at one moment, whatever the filter. */
struct footprint {
    int64_t heap;
    struct mapped_bytes mapped;
};

/* What one reading of a process leaves for the next. */
struct history {
    uint64_t resident, reading_interval;
    bool has_baseline;
    struct footprint baseline; /* at the process's `first` reading */
    uint64_t pinned;           /* by the process's `pins` */
    bool pins_have_lasted;     /* the heap has been steady since they were found */
    int64_t slack_at_search;
    int64_t steady_heap; /* the live heap has not fallen far below this since `steady_since` */
    uint64_t steady_since;
};

struct resident {
    struct results *results;
    const struct track *track;
    const struct regions *regions;
    VECTOR(struct history) histories; /* by the process's number */
    uint64_t total;
};

/* All that there is to know of a process at the time of a reading. */
struct snapshot {
    const struct resident *resident;
    const struct tracked_process *process;
    struct process *sums;
    struct history *history;
    uint64_t now;
    struct footprint footprint;
    int64_t heap_peak, block_overhead;
    bool is_exact;
};

struct resident *resident_create(struct results *results, const struct track *track,
                                 const struct regions *regions)
{
    struct resident *resident = NEW(struct resident);
    *resident = (struct resident){results, track, regions};
    return resident;
}

void resident_destroy(struct resident *resident)
{
    if (resident)
        vector_free(&resident->histories);
    free(resident);
}

uint64_t resident_total(const struct resident *resident)
{
    return resident->total;
}

static struct history *history_of(struct resident *resident, const struct tracked_process *process)
{
    while (resident->histories.count <= process->number)
        (void)vector_add(&resident->histories);
    return &resident->histories.items[process->number];
}

/* The limit keeps a damaged trace from overflowing the signed sums. */
static int64_t bytes_of(uint64_t kib)
{
    return (int64_t)(MIN(kib, UINT64_C(1) << 46) * 1024);
}

static int64_t signed_bytes(uint64_t bytes)
{
    return (int64_t)MIN(bytes, UINT64_C(1) << 60);
}

/* When the list is full, every other reading goes, and later ones are spaced to match. */
static void keep_reading(struct process *sums, struct history *history)
{
    __auto_type readings = &sums->readings;
    if (readings->count && sums->last.time < vector_last(readings)->time + history->reading_interval)
        return;
    if (readings->count == READINGS_MAX) {
        for (size_t i = 0; i < READINGS_MAX / 2; i++)
            readings->items[i] = readings->items[i * 2];
        readings->count = READINGS_MAX / 2;
        history->reading_interval = (sums->last.time - readings->items[0].time) / readings->count;
    }
    vector_push(readings, sums->last);
}

/* Takes from what is still unexplained as much as a cause can account for. */
static int64_t explain(struct growth *growth, int64_t most)
{
    int64_t part = MAX(MIN(most, growth->unexplained), 0);
    growth->unexplained -= part;
    return part;
}

/* The kernel does not say which pages are resident, so the causes claim their parts, surest first. */
static struct growth reconcile(const struct snapshot *snapshot)
{
    const struct memory_reading *first = &snapshot->sums->first.memory, *last = &snapshot->sums->last.memory;
    const struct footprint *now = &snapshot->footprint, *then = &snapshot->history->baseline;
    struct growth growth = {
        .time = snapshot->now,
        .resident = (uint64_t)bytes_of(last->resident),
        .total = bytes_of(last->resident) - bytes_of(first->resident),
        .files = bytes_of(last->shared) - bytes_of(first->shared),
        .requested = (uint64_t)now->heap,
    };
    growth.unexplained = growth.total - growth.files;
    /* Unless every allocator call is probed, the allocator's own mappings can pass for direct ones. */
    int64_t touched = now->mapped.direct_touched - then->mapped.direct_touched;
    growth.mappings = snapshot->is_exact ? explain(&growth, touched) : 0;
    growth.live_heap = explain(&growth, now->heap - then->heap);
    if (!snapshot->is_exact)
        growth.mappings = explain(&growth, touched - growth.live_heap);
    int64_t mapped_room = now->mapped.by_allocator - then->mapped.by_allocator - growth.live_heap;
    int64_t freed_room = snapshot->heap_peak - now->heap + snapshot->block_overhead;
    growth.free_heap =
        explain(&growth, MAX(MAX(mapped_room, freed_room), (int64_t)snapshot->history->pinned));
    if (track_coverage(snapshot->resident->track)->faults.precision == PRECISION_NONE)
        growth.mappings += explain(&growth, now->mapped.direct - then->mapped.direct);
    return growth;
}

/*
 * A program that tears its heap down looks fragmented on the way. So pins that are found while the heap
 * shrinks are withdrawn if it goes on shrinking. Returns whether it has been steady for a while.
 */
static bool follow_teardown(const struct snapshot *snapshot)
{
    struct history *history = snapshot->history;
    int64_t heap = snapshot->footprint.heap;
    bool has_fallen = heap < history->steady_heap - history->steady_heap / 10;
    history->steady_heap = has_fallen ? heap : MAX(history->steady_heap, heap);
    history->steady_since = has_fallen ? snapshot->now : history->steady_since;
    bool is_steady = snapshot->now - history->steady_since >= STEADY_NS;
    if (history->pinned && !history->pins_have_lasted &&
        (uint64_t)heap < snapshot->sums->fragmented.requested / 2) {
        snapshot->sums->pins.count = 0;
        history->pinned = 0;
        history->slack_at_search = 0;
    }
    history->pins_have_lasted = history->pinned && (history->pins_have_lasted || is_steady);
    return is_steady;
}

/*
 * The slack is the growth that no live block, mapping or file explains. The search visits every live block,
 * so it is repeated only when the slack has grown by a quarter.
 */
static void look_for_fragmentation(const struct snapshot *snapshot)
{
    struct history *history = snapshot->history;
    struct growth growth = reconcile(snapshot);
    int64_t heap = snapshot->footprint.heap;
    int64_t slack = growth.free_heap + growth.unexplained - snapshot->block_overhead;
    bool is_steady = follow_teardown(snapshot), is_end_of_teardown = !is_steady && heap < slack / 200;
    if (!snapshot->is_exact || slack < NOTABLE || slack < heap || is_end_of_teardown ||
        slack < history->slack_at_search + history->slack_at_search / 4 ||
        (history->pins_have_lasted && !is_steady))
        return;
    history->slack_at_search = slack;
    history->pinned = pins_search(snapshot->resident->track, snapshot->resident->regions, snapshot->process,
                                  &growth, history->pinned, snapshot->sums);
    history->pins_have_lasted = history->pinned && is_steady;
}

/* A program with an allocator of its own grows while the probes see almost nothing. */
static void look_for_unseen_heap(const struct snapshot *snapshot, const struct growth *growth)
{
    const struct tracked_process *process = snapshot->process;
    struct process *sums = snapshot->sums;
    int64_t anonymous = growth->total - growth->files;
    int64_t heap_peak = snapshot->heap_peak - signed_bytes(process->heap.inherited_bytes);
    bool saw_little = heap_peak + snapshot->block_overhead < anonymous / 4;
    bool is_elsewhere = growth->mappings + growth->unexplained > anonymous / 2 ||
                        process->heap.allocated_bytes < (uint64_t)anonymous / 4;
    if (process->coverage.heap.precision != PRECISION_NONE && anonymous >= NOTABLE && saw_little &&
        is_elsewhere && (uint64_t)anonymous > sums->unseen_growth) {
        sums->unseen_growth = (uint64_t)anonymous;
        sums->unseen_heap_peak = (uint64_t)heap_peak;
    } else if (heap_peak >= (int64_t)sums->unseen_growth) {
        /* The heap has since outgrown it, as when a large buffer was still on its way out of calloc. */
        sums->unseen_growth = sums->unseen_heap_peak = 0;
    }
}

static struct snapshot snapshot_of(struct resident *resident, const struct tracked_process *process)
{
    return (struct snapshot){
        .resident = resident,
        .process = process,
        .sums = process_sums_of(resident->results, process),
        .history = history_of(resident, process),
        .now = track_stream(resident->track)->now,
        .footprint = {signed_bytes(process->heap.live_bytes), regions_mapped(resident->regions, process)},
        .heap_peak = signed_bytes(process->heap.peak_bytes),
        .block_overhead = (int64_t)process->heap.live_blocks * BLOCK_OVERHEAD,
        .is_exact = process->coverage.heap.precision == PRECISION_EXACT,
    };
}

void resident_add_reading(struct resident *resident, const struct tracked_process *process, bool selected)
{
    struct snapshot snapshot = snapshot_of(resident, process);
    struct process *sums = snapshot.sums;
    struct history *history = snapshot.history;
    sums->last = (struct timed_reading){snapshot.now, process->memory};
    sums->has_memory = true;
    if (process->has_exited)
        return;
    resident->total -= history->resident;
    history->resident = (uint64_t)bytes_of(process->memory.resident);
    resident->total += history->resident;
    if (!history->has_baseline || !selected) {
        history->has_baseline = true;
        history->baseline = snapshot.footprint;
        sums->first = sums->last;
        sums->at_peak = (struct growth){0};
    }
    look_for_fragmentation(&snapshot);
    /* Pins that were found just now explain more of the growth, so it is reconciled again. */
    sums->at_end = reconcile(&snapshot);
    look_for_unseen_heap(&snapshot, &sums->at_end);
    if (sums->at_end.resident >= sums->at_peak.resident)
        sums->at_peak = sums->at_end;
    if (sums->pins.count && sums->fragmented.time == snapshot.now)
        sums->fragmented = sums->at_end;
    if (selected)
        keep_reading(sums, history);
}

void resident_end_program(struct resident *resident, const struct tracked_process *process)
{
    struct history *history = history_of(resident, process);
    resident->total -= history->resident;
    history->resident = history->pinned = 0;
    history->slack_at_search = history->steady_heap = 0;
    history->has_baseline = false;
}
