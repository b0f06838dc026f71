#include "track/heap_layers.h"

#include "base/guard.h"

static struct heap_layer *sibling_of(const struct heap_layer *layer)
{
    return layer->base->parents == layer ? layer->base->childs : layer->base->parents;
}

static void take_place(struct heap_layer *layer, const struct heap_layer *former)
{
    struct heap_layer *base = layer->base = former->base;
    if (base)
        *(base->parents == former ? &base->parents : &base->childs) = layer;
}

struct heap_layer *heap_layer_fork(struct heap_layer *top)
{
    struct heap_layer *base = NEW(struct heap_layer), *child = NEW(struct heap_layer);
    *base = (struct heap_layer){top->blocks, top->freed, .parents = top, .childs = child};
    take_place(base, top);
    *top = *child = (struct heap_layer){.base = base};
    return child;
}

/* Notes that no process on this layer has the block any more. Returns the block if then none at all has. */
static struct block *note_free(struct heap_layer *layer, uint64_t address, uint64_t *weight)
{
    for (uint64_t unused; layer->base; layer = layer->base) {
        if (!blocks_take(&sibling_of(layer)->freed, address, &unused)) {
            blocks_add(&layer->freed, address, 0, 0);
            break;
        }
        struct block *block = blocks_take(&layer->base->blocks, address, weight);
        if (block)
            return block;
    }
    return NULL;
}

struct shared_block heap_layer_free_shared(struct heap_layer *top, uint64_t address)
{
    bool is_owners = true;
    for (struct heap_layer *layer = top; layer->base && !blocks_find(&layer->freed, address);
         layer = layer->base) {
        is_owners &= layer->base->parents == layer;
        struct block *block = blocks_find(&layer->base->blocks, address);
        if (!block)
            continue;
        uint64_t weight = blocks_weight(&layer->base->blocks, block);
        bool is_gone = note_free(top, address, &weight) != NULL;
        return (struct shared_block){block, weight, is_owners, is_gone};
    }
    return (struct shared_block){0};
}

static void tell(struct block_listener *listener, const struct block *block, uint64_t weight, bool is_reused)
{
    if (listener && block)
        listener->gone(listener, block, weight, is_reused);
}

/* Leaves all the blocks in `newer`, and `older` empty. */
static void join_blocks(struct blocks *newer, struct blocks *older, struct block_listener *listener)
{
    bool moves_newer = newer->count < older->count;
    struct blocks from = moves_newer ? *newer : *older, to = moves_newer ? *older : *newer;
    struct block_cursor cursor = {0};
    for (const struct block *block; (block = blocks_next(&from, &cursor));) {
        uint64_t weight = blocks_weight(&from, block), other_weight = 0;
        if (moves_newer) {
            const struct block *other = blocks_take(&to, block->address, &other_weight);
            tell(listener, other, other_weight, true);
        } else if (blocks_find(&to, block->address)) {
            tell(listener, block, weight, true);
            continue;
        }
        blocks_add_copy(&to, block, weight);
    }
    blocks_clear(&from);
    *newer = to;
    *older = (struct blocks){0};
}

/* The layer is the only one left on its base, and takes the base's contents and place. */
static void merge_with_base(struct heap_layer *layer, struct block_listener *listener)
{
    struct heap_layer *base = layer->base;
    struct block_cursor cursor = {0};
    for (const struct block *note; (note = blocks_next(&layer->freed, &cursor));) {
        uint64_t weight = 0;
        const struct block *block =
            blocks_take(&base->blocks, note->address, &weight) ?: note_free(base, note->address, &weight);
        tell(listener, block, weight, false);
    }
    blocks_clear(&layer->freed);
    layer->freed = base->freed;
    join_blocks(&layer->blocks, &base->blocks, listener);
    take_place(layer, base);
    free(base);
}

void heap_layer_destroy(struct heap_layer *top, struct block_listener *listener)
{
    if (!top)
        return;
    struct block_cursor cursor = {0};
    for (const struct block *block; listener && (block = blocks_next(&top->blocks, &cursor));)
        tell(listener, block, blocks_weight(&top->blocks, block), false);
    if (top->base)
        merge_with_base(sibling_of(top), listener);
    blocks_clear(&top->blocks);
    blocks_clear(&top->freed);
    free(top);
}

static bool is_covered(const struct heap_layer *top, const struct heap_layer *owner, uint64_t address)
{
    for (const struct heap_layer *layer = top; layer != owner; layer = layer->base)
        if (blocks_find(&layer->freed, address) || blocks_find(&layer->blocks, address))
            return true;
    return false;
}

const struct block *heap_layer_next(const struct heap_layer *top, struct block_cursor *cursor,
                                    uint64_t *weight)
{
    for (const struct heap_layer *layer = cursor->layer ?: top; layer;) {
        const struct block *block = blocks_next(&layer->blocks, cursor);
        if (block && !is_covered(top, layer, block->address)) {
            *weight = blocks_weight(&layer->blocks, block);
            return block;
        }
        if (!block && (layer = layer->base))
            *cursor = (struct block_cursor){.layer = layer};
    }
    return NULL;
}
