/*
 * The live blocks of one layer of a heap, by address. A chained table over a dense pool: a block costs 40
 * bytes and, in a large table, at most 8 for its buckets, and growing never holds two copies. All zeros is an
 * empty table. Private to this folder.
 */
#pragma once

#include "base/table.h"
#include "track/views.h"

struct block {
    uint64_t address, time, serial;
    uint64_t size : 62;
    uint64_t outlives_free : 1; /* as in struct block_fact */
    uint64_t is_weighted : 1;   /* few blocks are, so their weights are kept aside */
    uint32_t origin;            /* see origins.h */
    uint32_t next;              /* private */
};

struct blocks {
    struct block *pool; /* entry 0 is all zeros, so that 0 can end a chain */
    uint32_t *buckets;
    uint32_t count, used, capacity, mask, first_free;
    uint32_t bucket_count; /* mask + 1, except while the buckets are being doubled */
    bool has_just_taken;   /* the latest change took the block at this address: */
    uint64_t just_taken;
    struct table weights;
};

/* Leaves the table empty and usable. */
void blocks_clear(struct blocks *blocks);
/* Start with a zeroed cursor; NULL is the end. The table must not change meanwhile. */
const struct block *blocks_next(const struct blocks *blocks, struct block_cursor *cursor);
/* The slow path of blocks_add(). Returns the index of a new entry in the pool. */
uint32_t blocks_extend(struct blocks *blocks);

/* The rest runs for every allocation and free, and so is inline. */

/* Neighbours in a page get neighbouring buckets, which saves most cache misses in a large heap. */
static inline uint32_t *blocks_bucket(const struct blocks *blocks, uint64_t address)
{
    uint64_t page = (address >> 12) * 0x9e3779b97f4a7c15;
    uint32_t index = ((page >> 32) + (address >> 4 & 0xff) + (address & 0xf) * 0x101) & blocks->mask;
    if (__builtin_expect(index >= blocks->bucket_count, false))
        index &= blocks->mask >> 1;
    return &blocks->buckets[index];
}

static inline void blocks_link(struct blocks *blocks, uint32_t index)
{
    uint32_t *bucket = blocks_bucket(blocks, blocks->pool[index].address);
    blocks->pool[index].next = *bucket;
    *bucket = index;
}

/*
 * Starts loading what a look-up will need after following `links` links, the earlier ones being loaded. gcc
 * takes a function that only prefetches for one with no effect, and drops the call unless it is inlined
 * first.
 */
__attribute__((always_inline)) static inline void blocks_prefetch(const struct blocks *blocks,
                                                                  uint64_t address, int links)
{
    const uint32_t *link = blocks_bucket(blocks, address);
    /* A branch at the chain's end could not be predicted, so the walk just goes round in entry 0. */
    for (; links > 1; links--)
        link = &blocks->pool[*link].next;
    if (links) {
        __builtin_prefetch(&blocks->pool[*link].address);
        __builtin_prefetch(&blocks->pool[*link].next);
    } else {
        __builtin_prefetch(link);
    }
}

/* The address must not be in the table. The caller fills in the rest of the block, before the next change. */
static inline struct block *blocks_add(struct blocks *blocks, uint64_t address, uint64_t size,
                                       uint64_t weight)
{
    uint32_t index = blocks->first_free;
    if (index)
        blocks->first_free = blocks->pool[index].next;
    else
        index = blocks_extend(blocks);
    struct block *block = &blocks->pool[index];
    *block = (struct block){.address = address, .size = size, .is_weighted = weight != size};
    blocks_link(blocks, index);
    blocks->count++;
    blocks->has_just_taken = false;
    if (block->is_weighted) {
        blocks->weights.value_size = sizeof(weight);
        *(uint64_t *)table_insert(&blocks->weights, address, NULL) = weight;
    }
    return block;
}

static inline uint64_t blocks_weight(const struct blocks *blocks, const struct block *block)
{
    return block->is_weighted ? *(uint64_t *)table_find(&blocks->weights, block->address) : block->size;
}

static inline void blocks_add_copy(struct blocks *blocks, const struct block *block, uint64_t weight)
{
    struct block *copy = blocks_add(blocks, block->address, block->size, weight);
    uint32_t next = copy->next;
    *copy = *block;
    copy->next = next;
}

/* NULL if there is none at `address`. */
static inline struct block *blocks_find(const struct blocks *blocks, uint64_t address)
{
    uint32_t index = blocks->count ? *blocks_bucket(blocks, address) : 0;
    while (index && blocks->pool[index].address != address)
        index = blocks->pool[index].next;
    return index ? &blocks->pool[index] : NULL;
}

/* Removes the block at `address`, or returns NULL. The block can be read until the next change. */
static inline struct block *blocks_take(struct blocks *blocks, uint64_t address, uint64_t *weight)
{
    /* Allocators like to hand out the address that was freed last. That needs no walk to be found absent. */
    if (!blocks->count || (blocks->has_just_taken && blocks->just_taken == address))
        return NULL;
    uint32_t *link = blocks_bucket(blocks, address);
    while (*link && blocks->pool[*link].address != address)
        link = &blocks->pool[*link].next;
    uint32_t index = *link;
    if (!index)
        return NULL;
    struct block *block = &blocks->pool[index];
    *weight = blocks_weight(blocks, block);
    if (block->is_weighted)
        table_remove(&blocks->weights, address);
    *link = block->next;
    block->next = blocks->first_free;
    blocks->first_free = index;
    blocks->count--;
    blocks->has_just_taken = true;
    blocks->just_taken = address;
    return block;
}
