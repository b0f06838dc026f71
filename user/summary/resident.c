#include "summary/resident.h"

#include "base/text.h"
#include "summary/pins.h"
#include "summary/task_sums.h"

enum {
    READINGS_MAX = 64,
    STEADY_NS = 100000000,
    BLOCK_OVERHEAD = 32,   /* an allocator's header and rounding, which is not fragmentation */
    NOTABLE = 8 << 20,     /* less growth than this is not worth a diagnosis */
    LEAST_ARENA = 1 << 20, /* but this much is, if it lies in mappings of the program's own */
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
    bool is_unseen_provisional; /* the process's `unseen_growth` holds only as long as its mappings do */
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

static int64_t direct_touched(const struct mapped_bytes *mapped)
{
    return mapped->touched[USE_PROGRAM] + mapped->touched[USE_STACK];
}

/* The most growth that can be free space in the heap. */
static int64_t free_room(const struct snapshot *snapshot, int64_t live_heap)
{
    const struct mapped_bytes *now = &snapshot->footprint.mapped, *then = &snapshot->history->baseline.mapped;
    const struct tracked_process *process = snapshot->process;
    int64_t mapped_room = now->by_allocator - then->by_allocator - live_heap;
    int64_t freed_room = snapshot->heap_peak - snapshot->footprint.heap + snapshot->block_overhead;
    int64_t room = MAX(mapped_room, freed_room);
    /* Neither shrinks when an allocator purges. If all its mappings were seen, their touches tell what is
     * left. */
    if (now->allocator_has_purged && snapshot->is_exact && !process->was_running &&
        !process->heap.inherited_bytes && !snapshot->sums->region_probes.is_dropped) {
        int64_t touched = now->touched[USE_ALLOCATOR] - then->touched[USE_ALLOCATOR];
        room = MIN(room, touched + touched / 8 - live_heap + snapshot->block_overhead);
    }
    return MAX(room, (int64_t)snapshot->history->pinned);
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
    int64_t touched = MAX(direct_touched(&now->mapped) - direct_touched(&then->mapped), 0);
    int64_t doubtful = snapshot->sums->region_probes.is_dropped
                           ? touched
                           : MIN(touched, now->mapped.reclaimed - then->mapped.reclaimed);
    /* Unless every allocator call is probed, the allocator's own mappings can pass for direct ones. */
    growth.mappings = snapshot->is_exact ? explain(&growth, touched - doubtful) : 0;
    growth.live_heap = explain(&growth, now->heap - then->heap);
    if (!snapshot->is_exact)
        growth.mappings = explain(&growth, touched - doubtful - growth.live_heap);
    growth.free_heap = explain(&growth, free_room(snapshot, growth.live_heap));
    growth.mappings += explain(&growth, doubtful);
    growth.mapped = (uint64_t)MIN(now->mapped.direct, MAX(growth.total - growth.files, 0));
    growth.sampled = (uint64_t)direct_touched(&now->mapped);
    growth.doubtful = (uint64_t)doubtful;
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

/*
 * A few MiB of growth may be static data or stacks, so it tells of an allocator only if the program has
 * mapped that memory itself, and touched it. That takes an exact heap. It also takes glibc: other allocators
 * map memory before their first call, and musl does not mark the stacks of threads.
 */
static bool has_filled_own_mappings(const struct snapshot *snapshot, const struct growth *growth,
                                    int64_t heap)
{
    const struct track *track = snapshot->resident->track;
    const struct mapped_bytes *now = &snapshot->footprint.mapped, *then = &snapshot->history->baseline.mapped;
    const char *allocator =
        catalog_string(track_stream(track)->catalog, snapshot->process->coverage.allocator);
    /* What a probed domain maps counts as the program's. */
    if (!snapshot->is_exact || !text_starts_with(allocator, "glibc") || track_domain(track, 1))
        return false;
    /* One fault proves nothing, although it may have mapped a huge page. */
    int64_t touched = now->touched[USE_PROGRAM] - then->touched[USE_PROGRAM] - now->largest_fault;
    int64_t filled = MIN(touched - (int64_t)growth->doubtful, growth->mappings);
    return filled >= LEAST_ARENA && heap < filled / 8;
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
    bool is_large = process->coverage.heap.precision != PRECISION_NONE &&
                    !process->coverage.has_heap_resumed && anonymous >= NOTABLE && saw_little && is_elsewhere;
    /* A small mapping counts only if it lasts, or a scratch buffer would count whenever a reading met it. */
    if (snapshot->is_exact && snapshot->history->is_unseen_provisional)
        sums->unseen_growth = sums->unseen_heap_peak = 0;
    if ((is_large || has_filled_own_mappings(snapshot, growth, heap_peak + snapshot->block_overhead)) &&
        (uint64_t)anonymous > sums->unseen_growth) {
        snapshot->history->is_unseen_provisional = !is_large;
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
        .is_exact =
            process->coverage.heap.precision == PRECISION_EXACT && !process->coverage.has_heap_resumed,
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
    history->has_baseline = history->is_unseen_provisional = false;
}
