/*
 * Predicts allocations and frees from those before them. The writer and the reader each keep a model and
 * update it alike, so a trace holds only the surprises. Every detail here is part of the file format.
 * It is all inline, as it is most of the work of reading a trace.
 */
#pragma once

#include "event/event.h"
#include "trace/column.h"

/* Field numbers. An address is stored only when the field before it is 0. */
enum {
    ALLOC_STACK = 1,
    ALLOC_SIZE = 2,
    ALLOC_WEIGHT = 3,
    ALLOC_REUSE = 4, /* 1 for the block of this size that the thread freed last, 2 for the one before... */
    ALLOC_ADDRESS = 5,
    FREE_BLOCK = 1, /* up to NEAR_BLOCKS: allocations ago; above: the distance from the last far one */
    FREE_ADDRESS = 2,
};

enum {
    SITES = 1 << 14,
    THREADS = 1 << 8,
    BINS = 1 << 11,
    BIN_DEPTH = 16,
    BLOCKS = 1 << 16,
    NEAR_BLOCKS = 32,
    INDEX_BITS = 18,
};

struct model_site {
    uint64_t size, weight;
    stack_id next_stack;
};

struct model_thread {
    uint64_t fresh_address; /* where a new block would lie if it followed the last new one */
    uint64_t unknown_free;
    stack_id stack;
    uint16_t far_block;
};

/* Freed addresses, as a ring. Allocators tend to hand the newest out again. */
struct model_bin {
    uint64_t addresses[BIN_DEPTH];
    unsigned top;
};

struct model_block {
    uint64_t address, size;
};

/* Every table is indexed by a hash or a remainder, and a collision costs only bytes. It starts as all zeros.
 */
struct heap_model {
    struct model_site sites[SITES];
    struct model_thread threads[THREADS];
    struct model_bin bins[BINS];
    struct model_block blocks[BLOCKS];
    uint16_t next_block;
    uint16_t block_by_address[1 << INDEX_BITS]; /* only the writer's */
};

/* The room that glibc gives a request. */
static inline uint64_t footprint(uint64_t size)
{
    return size <= 24 ? 32 : (size + 23) & ~UINT64_C(15);
}

static inline struct model_bin *bin_of(struct heap_model *model, uint32_t tid, uint64_t size)
{
    return &model->bins[(footprint(size) / 16 + (uint64_t)tid * 67) % BINS];
}

static inline uint64_t *bin_entry(struct model_bin *bin, uint64_t rank)
{
    return &bin->addresses[(bin->top - rank) % BIN_DEPTH];
}

static inline uint64_t bin_find(struct model_bin *bin, uint64_t address)
{
    if (*bin_entry(bin, 1) == address)
        return 1;
    /* Without branches, which could not be predicted. After the shift, the top bit is that of rank 1. */
    uint32_t matches = 0;
#pragma GCC unroll 16
    for (unsigned i = 0; i < BIN_DEPTH; i++)
        matches |= (uint32_t)(bin->addresses[i] == address) << i;
    matches = (matches | matches << BIN_DEPTH) << (BIN_DEPTH - bin->top % BIN_DEPTH);
    return matches ? (uint64_t)__builtin_clz(matches) + 1 : 0;
}

static inline uint64_t bin_take(struct model_bin *bin, uint64_t rank)
{
    uint64_t address = *bin_entry(bin, rank);
    for (; rank > 1; rank--)
        *bin_entry(bin, rank) = *bin_entry(bin, rank - 1);
    bin->top--;
    *bin_entry(bin, 0) = 0;
    return address;
}

static inline uint16_t *index_entry(struct heap_model *model, uint64_t address)
{
    return &model->block_by_address[address * 0x9e3779b97f4a7c15 >> (64 - INDEX_BITS)];
}

/* The difference's three low bits, which are nearly always 0, go to the top, where they take no room. */
static inline uint64_t code_address(uint64_t address, uint64_t expected)
{
    uint64_t difference = address - expected;
    return zigzag((uint64_t)((int64_t)difference >> 3)) | difference << 61;
}

static inline uint64_t decode_address(uint64_t code, uint64_t expected)
{
    return expected + (unzigzag(code & UINT64_MAX >> 3) << 3 | code >> 61);
}

static inline uint64_t expected_weight(const struct model_site *site, uint64_t size)
{
    return size == site->size ? site->weight : size;
}

static inline void remember_alloc(struct heap_model *model, struct model_thread *thread,
                                  const struct event *event)
{
    model->sites[thread->stack % SITES].next_stack = event->heap.stack;
    thread->stack = event->heap.stack;
    struct model_site *site = &model->sites[event->heap.stack % SITES];
    site->size = event->heap.size;
    site->weight = event->heap.weight;
    model->blocks[model->next_block++] = (struct model_block){event->heap.address, event->heap.size};
}

static inline void remember_free(struct heap_model *model, uint32_t tid, const struct model_block *block)
{
    struct model_bin *bin = bin_of(model, tid, block->size);
    *bin_entry(bin, 0) = block->address;
    bin->top++;
}

/* In these four, `columns` are those of the event's type, and its tid is set. */
static inline void heap_model_put_alloc(struct heap_model *model, const struct event *event,
                                        struct column *columns)
{
    struct model_thread *thread = &model->threads[event->tid % THREADS];
    const struct model_site *site = &model->sites[event->heap.stack % SITES];
    uint64_t address = event->heap.address, size = event->heap.size;
    column_put(&columns[ALLOC_STACK],
               swap_expected(event->heap.stack, model->sites[thread->stack % SITES].next_stack));
    column_put(&columns[ALLOC_SIZE], swap_expected(size, site->size));
    column_put(&columns[ALLOC_WEIGHT], swap_expected(event->heap.weight, expected_weight(site, size)));
    struct model_bin *bin = bin_of(model, event->tid, size);
    uint64_t rank = bin_find(bin, address);
    column_put(&columns[ALLOC_REUSE], rank);
    if (rank) {
        bin_take(bin, rank);
    } else {
        column_put(&columns[ALLOC_ADDRESS], code_address(address, thread->fresh_address));
        thread->fresh_address = address + footprint(size);
    }
    *index_entry(model, address) = model->next_block;
    remember_alloc(model, thread, event);
}

static inline void heap_model_get_alloc(struct heap_model *model, struct event *event,
                                        struct column_cursor *columns, bool *malformed)
{
    struct model_thread *thread = &model->threads[event->tid % THREADS];
    event->heap.stack = (stack_id)swap_expected(column_get(&columns[ALLOC_STACK], malformed),
                                                model->sites[thread->stack % SITES].next_stack);
    const struct model_site *site = &model->sites[event->heap.stack % SITES];
    uint64_t size = event->heap.size = swap_expected(column_get(&columns[ALLOC_SIZE], malformed), site->size);
    event->heap.weight =
        swap_expected(column_get(&columns[ALLOC_WEIGHT], malformed), expected_weight(site, size));
    uint64_t rank = column_get(&columns[ALLOC_REUSE], malformed);
    if (rank > BIN_DEPTH) {
        *malformed = true;
    } else if (rank) {
        event->heap.address = bin_take(bin_of(model, event->tid, size), rank);
    } else {
        event->heap.address =
            decode_address(column_get(&columns[ALLOC_ADDRESS], malformed), thread->fresh_address);
        thread->fresh_address = event->heap.address + footprint(size);
    }
    remember_alloc(model, thread, event);
}

static inline void heap_model_put_free(struct heap_model *model, const struct event *event,
                                       struct column *columns)
{
    struct model_thread *thread = &model->threads[event->tid % THREADS];
    uint64_t address = event->heap.address;
    uint16_t block = *index_entry(model, address), age = (uint16_t)(model->next_block - block);
    if (model->blocks[block].address != address) {
        column_put(&columns[FREE_BLOCK], 0);
        column_put(&columns[FREE_ADDRESS], code_address(address, thread->unknown_free));
        thread->unknown_free = address;
        return;
    }
    if (age >= 1 && age <= NEAR_BLOCKS) {
        column_put(&columns[FREE_BLOCK], age);
    } else {
        /* Old blocks mostly go in runs, as a structure is taken down. */
        int64_t distance = (int16_t)(block - thread->far_block);
        column_put(&columns[FREE_BLOCK], NEAR_BLOCKS + 1 + zigzag((uint64_t)distance));
        thread->far_block = block;
    }
    remember_free(model, event->tid, &model->blocks[block]);
}

static inline void heap_model_get_free(struct heap_model *model, struct event *event,
                                       struct column_cursor *columns, bool *malformed)
{
    struct model_thread *thread = &model->threads[event->tid % THREADS];
    uint64_t code = column_get(&columns[FREE_BLOCK], malformed);
    if (code == 0) {
        thread->unknown_free =
            decode_address(column_get(&columns[FREE_ADDRESS], malformed), thread->unknown_free);
        event->heap.address = thread->unknown_free;
        return;
    }
    uint16_t block = (uint16_t)(model->next_block - code);
    if (code > NEAR_BLOCKS)
        block = thread->far_block = (uint16_t)(thread->far_block + unzigzag(code - NEAR_BLOCKS - 1));
    event->heap.address = model->blocks[block].address;
    remember_free(model, event->tid, &model->blocks[block]);
}
