#include "kernel/sampled_blocks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/guard.h"
#include "base/table.h"
#include "base/vector.h"
#include "heapstep.skel.h"

/*
 * The table can only be searched as a whole, and a command's threads wait while that is done. But no serial
 * is used twice, so a dead process's blocks only take up room. They are left until they fill this much of it.
 */
enum {
    MOST_ABANDONED = MAX_SAMPLED_BLOCKS / 256,
    BATCH = 4096
};

struct sampled_blocks {
    int map;
    int64_t *filter;
    struct table dead_serials; /* a set */
    size_t abandoned;
};

struct sampled_blocks *sampled_blocks_create(const struct programs *programs)
{
    struct sampled_blocks *blocks = NEW(struct sampled_blocks);
    *blocks = (struct sampled_blocks){bpf_map__fd(programs->skeleton->maps.sampled_blocks),
                                      programs->sampled_filter, TABLE_OF(bool)};
    return blocks;
}

void sampled_blocks_destroy(struct sampled_blocks *blocks)
{
    if (blocks)
        table_free(&blocks->dead_serials);
    free(blocks);
}

static void delete_dead(const struct sampled_blocks *blocks, struct sampled_block *keys, uint32_t count)
{
    uint32_t dead = 0;
    for (uint32_t i = 0; i < count; i++)
        if (table_find(&blocks->dead_serials, heap_key_serial(keys[i].heap)))
            keys[dead++] = keys[i];
    /* This leaves in `dead` how many it has deleted. */
    bpf_map_delete_batch(blocks->map, keys, &dead, NULL);
    for (uint32_t i = 0; i < dead; i++)
        __atomic_fetch_sub(&blocks->filter[sampled_filter_index(keys[i].address)], 1, __ATOMIC_SEQ_CST);
}

static void sweep(struct sampled_blocks *blocks)
{
    AUTO_FREE struct sampled_block *keys = xcalloc(BATCH, sizeof(*keys));
    uint8_t values[BATCH];
    uint32_t position = 0;
    /* The last batch comes with ENOENT. */
    for (int result = 0; result == 0;) {
        uint32_t count = BATCH;
        result = bpf_map_lookup_batch(blocks->map, &position, &position, keys, values, &count, NULL);
        if (result == 0 || result == -ENOENT)
            delete_dead(blocks, keys, count);
    }
    table_free(&blocks->dead_serials);
    blocks->abandoned = 0;
}

void sampled_blocks_abandon(struct sampled_blocks *blocks, uint64_t serial, size_t count)
{
    table_insert(&blocks->dead_serials, serial, NULL);
    blocks->abandoned += count;
    if (blocks->abandoned >= MOST_ABANDONED)
        sweep(blocks);
}
