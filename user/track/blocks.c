#include "track/blocks.h"

#include <stdlib.h>

#include "base/memory.h"

_Static_assert(sizeof(struct block) == 40, "the memory for each live block is a documented figure");

enum {
    FIRST_BUCKETS = 64,
    SPLITS_AT_ONCE = 16,
    /* While all of it fits in the caches, the cost of a chain is in its branches, so it is kept shorter. */
    SPARSE_BUCKETS = 1 << 18,
    SPARSENESS = 4
};

/*
 * Rehashing a large heap in one go would keep the recorder from its rings for too long. So the buckets are
 * doubled a few at a time, as in linear hashing: each new one takes its blocks from its twin in the lower
 * half, which has stood in for it until then.
 */
static void split_buckets(struct blocks *blocks)
{
    uint32_t *twins = &blocks->buckets[blocks->bucket_count & blocks->mask >> 1];
    for (int i = 0; i < SPLITS_AT_ONCE; i++) {
        __builtin_prefetch(&blocks->pool[twins[i]]);
        blocks->buckets[blocks->bucket_count++] = 0;
    }
    for (int i = 0; i < SPLITS_AT_ONCE; i++) {
        uint32_t index = twins[i];
        twins[i] = 0;
        for (uint32_t next; index; index = next) {
            next = blocks->pool[index].next;
            blocks_link(blocks, index);
        }
    }
}

static void grow_buckets(struct blocks *blocks)
{
    if (!blocks->buckets) {
        blocks->buckets = xcalloc(FIRST_BUCKETS, sizeof(*blocks->buckets));
        blocks->bucket_count = FIRST_BUCKETS;
        blocks->mask = FIRST_BUCKETS - 1;
    } else if (blocks->bucket_count <= blocks->mask) {
        split_buckets(blocks);
    } else if (blocks->used >= blocks->mask / (blocks->bucket_count < SPARSE_BUCKETS ? SPARSENESS : 1)) {
        blocks->mask = blocks->mask * 2 + 1;
        blocks->buckets = xreallocarray(blocks->buckets, (size_t)blocks->mask + 1, sizeof(*blocks->buckets));
    }
}

uint32_t blocks_extend(struct blocks *blocks)
{
    grow_buckets(blocks);
    if (blocks->used + 1 >= blocks->capacity) {
        blocks->capacity += blocks->capacity / 8 + 64;
        blocks->pool = xreallocarray(blocks->pool, blocks->capacity, sizeof(*blocks->pool));
        blocks->pool[0] = (struct block){0};
    }
    return ++blocks->used;
}

void blocks_clear(struct blocks *blocks)
{
    free(blocks->pool);
    free(blocks->buckets);
    table_free(&blocks->weights);
    *blocks = (struct blocks){0};
}

const struct block *blocks_next(const struct blocks *blocks, struct block_cursor *cursor)
{
    while (!cursor->next) {
        if (!blocks->count || cursor->bucket >= blocks->bucket_count)
            return NULL;
        cursor->next = blocks->buckets[cursor->bucket++];
    }
    const struct block *block = &blocks->pool[cursor->next];
    cursor->next = block->next;
    return block;
}
