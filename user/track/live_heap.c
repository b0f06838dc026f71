#include "track/live_heap.h"

#include "track/origins.h"

/* The origin of a block that the filter left out. */
#define UNSELECTED UINT32_MAX

struct live_heap {
    const struct environment *environment;
    struct trace_coverage *coverage;
    const struct open_steps *steps;
    struct heap_counts counts;
    struct origins origins;
};

struct live_heap *live_heap_create(const struct environment *environment, struct trace_coverage *coverage,
                                   const struct open_steps *steps)
{
    struct live_heap *heap = NEW(struct live_heap);
    heap->environment = environment;
    heap->coverage = coverage;
    heap->steps = steps;
    return heap;
}

void live_heap_destroy(struct live_heap *heap)
{
    if (!heap)
        return;
    origins_deinit(&heap->origins);
    free(heap);
}

const struct heap_counts *live_heap_counts(const struct live_heap *heap)
{
    return &heap->counts;
}

static inline bool stands_for_others(uint64_t size, uint64_t weight)
{
    return weight > size && size;
}

static inline void describe(const struct live_heap *heap, const struct block *block, uint64_t weight,
                            struct block_fact *fact)
{
    uint64_t size = block->size;
    fact->time = heap->environment->stream.now;
    fact->allocated_at = block->time;
    fact->address = block->address;
    fact->size = size;
    fact->weight = weight;
    fact->count = stands_for_others(size, weight) ? (double)weight / (double)size : 1;
    fact->origin = block->origin;
    fact->is_new_origin = false;
    fact->selected = block->origin != UNSELECTED;
    fact->total_live_bytes = heap->counts.live_bytes;
    if (fact->selected) {
        const struct origin_entry *origin = &heap->origins.entries.items[block->origin];
        fact->by = (struct attribution){&origin->thread->view, origin->kind, block->serial};
        fact->stack = origin->stack;
    } else {
        fact->by = (struct attribution){0};
        fact->stack = 0;
    }
}

/* Frees */

/* The block has already left its process's table. */
__attribute__((always_inline)) static inline void
count_free(struct live_heap *heap, struct thread_entry *thread, const struct block *block, uint64_t weight)
{
    thread->process->view.heap.live_bytes -= weight;
    thread->process->view.heap.live_blocks--;
    if (block->origin == UNSELECTED)
        return;
    heap->counts.live_bytes -= weight;
    struct step_entry *step = block->serial ? open_steps_find(heap->steps, thread, block->serial) : NULL;
    if (step)
        step->view.live_bytes -= weight;
    struct block_fact fact;
    describe(heap, block, weight, &fact);
    NOTIFY(heap->environment, freed, &fact);
    origins_remove_block(&heap->origins, block->origin);
}

bool live_heap_free(struct live_heap *heap, struct thread_entry *thread, const struct event *event)
{
    uint64_t weight;
    const struct block *block = blocks_take(&thread->process->blocks, event->heap.address, &weight);
    if (block) {
        count_free(heap, thread, block, weight);
        return block->origin != UNSELECTED;
    }
    if (thread->process->view.coverage.heap.precision == PRECISION_SAMPLED ||
        !is_work_selected(heap->environment, thread))
        return false;
    heap->counts.unknown_frees++;
    return true;
}

/* Allocations */

static inline void count_in_step(struct tracked_step *step, const struct block_fact *fact)
{
    step->allocations += fact->count;
    step->allocated_bytes += fact->weight;
    step->live_bytes += fact->weight;
    step->peak_bytes = MAX(step->peak_bytes, step->live_bytes);
}

static inline void count_in_process(struct process_heap *heap, uint64_t weight)
{
    heap->live_blocks++;
    heap->allocated_bytes += weight;
    heap->live_bytes += weight;
    heap->peak_bytes = MAX(heap->peak_bytes, heap->live_bytes);
}

/* Gives a selected block its origin and its step, and reports it. */
static inline void attribute_block(struct live_heap *heap, struct thread_entry *thread, struct block *block,
                                   uint64_t weight, stack_id stack)
{
    struct attribution by = attribution_of(heap->environment, thread);
    bool is_new_origin = false, is_weighted = stands_for_others(block->size, weight);
    block->origin = origins_add_block(&heap->origins, thread, by.kind, stack, &is_new_origin);
    block->serial = by.serial;
    heap->counts.live_bytes += weight;
    /* Only the first block, and a weighted one, can tell the coverage anything new. */
    if (is_new_origin || is_weighted)
        coverage_add_block(heap->coverage, block->size, weight);
    struct block_fact fact;
    describe(heap, block, weight, &fact);
    fact.is_new_origin = is_new_origin;
    if (current_step(thread))
        count_in_step(&current_step(thread)->view, &fact);
    NOTIFY(heap->environment, allocated, &fact);
}

/* No address space is this large. The limit keeps a damaged trace from overflowing observers' signed sums. */
static inline uint64_t plausible(uint64_t bytes)
{
    return MIN(bytes, UINT64_C(1) << 56);
}

bool live_heap_allocate(struct live_heap *heap, struct thread_entry *thread, const struct event *event)
{
    struct process_entry *process = thread->process;
    if (!process->view.selected)
        return false;
    uint64_t old_weight, weight = plausible(event->heap.weight);
    const struct block *old = blocks_take(&process->blocks, event->heap.address, &old_weight);
    /* If the allocator has handed the address out again, then the old block was freed and we missed it. */
    if (old) {
        coverage_add_missed_free(heap->coverage);
        count_free(heap, thread, old, old_weight);
    }
    struct block *block =
        blocks_add(&process->blocks, event->heap.address, plausible(event->heap.size), weight);
    block->time = heap->environment->stream.now;
    block->origin = UNSELECTED;
    count_in_process(&process->view.heap, weight);
    if (!is_work_selected(heap->environment, thread))
        return false;
    attribute_block(heap, thread, block, weight, event->heap.stack);
    return true;
}

bool live_heap_count_failure(struct live_heap *heap, const struct thread_entry *thread)
{
    bool selected = is_work_selected(heap->environment, thread);
    heap->counts.failed += selected;
    return selected;
}

/* Whole threads and processes */

void live_heap_on_thread_exit(struct live_heap *heap, struct thread_entry *thread)
{
    origins_on_thread_exit(&heap->origins, thread);
}

bool live_heap_next_block(const struct live_heap *heap, const struct process_entry *process,
                          struct block_cursor *cursor, struct block_fact *fact)
{
    const struct block *block = blocks_next(&process->blocks, cursor);
    if (block)
        describe(heap, block, blocks_weight(&process->blocks, block), fact);
    return block != NULL;
}

void live_heap_abandon(struct live_heap *heap, struct process_entry *process)
{
    struct block_fact fact;
    for (struct block_cursor cursor = {0}; live_heap_next_block(heap, process, &cursor, &fact);) {
        if (!fact.selected)
            continue;
        fact.total_live_bytes = heap->counts.live_bytes -= fact.weight;
        NOTIFY(heap->environment, abandoned, &fact);
        origins_remove_block(&heap->origins, fact.origin);
    }
    blocks_clear(&process->blocks);
    process->view.heap = (struct process_heap){0};
}
