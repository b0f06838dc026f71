/*
 * The live blocks of processes that were forked from one another, with each block stored once. Private to
 * this folder.
 *
 * A child starts with a copy of its parent's heap, but copying the table at each fork would cost a busy
 * server far too much. So a heap is a stack of *layers*. A process changes only its top layer, which holds
 * the blocks that it has allocated since it last forked, and the addresses of the older blocks that it has
 * freed. A fork turns the parent's top layer into a *base*, and puts two empty layers on it: the parent's and
 * the child's. The layers of a family thus form a binary tree, with a running program at each leaf.
 *
 * Two rules keep in the tree only what some process still has:
 *
 * - When both layers on a base have freed a block, their notes of that become one note in the base. If the
 *   block is the base's own, it is gone.
 * - When a program ends, its layer goes, and the other layer on that base is merged with the base. The
 *   smaller table is moved into the larger, so a short-lived child costs what happened during its life.
 *
 * So there are fewer than two layers for each running process, and a process without living relatives has
 * one. Only the free of a block that is not in the top layer looks any deeper.
 */
#pragma once

#include "track/blocks.h"

/* Only `blocks` is for other files, which add to and take from that of a top layer. */
struct heap_layer {
    struct blocks blocks;
    struct blocks freed; /* just the addresses, of blocks in the layers below */
    struct heap_layer *base, *parents, *childs;
};

/* Returns the child's top layer. The parent's stays at its address. */
struct heap_layer *heap_layer_fork(struct heap_layer *top);

/* What came of freeing a block that lies below the top layer. */
struct shared_block {
    struct block *block; /* NULL if the process has none at that address; valid until the next change */
    uint64_t weight;
    bool is_owners; /* the process allocated it, or has taken the place of the one that did */
    bool is_gone;   /* no other process has it */
};

struct shared_block heap_layer_free_shared(struct heap_layer *top, uint64_t address);

/* Hears of each block that leaves the tree. Embed it, and get back with CONTAINER_OF. */
struct block_listener {
    /* `is_reused` means that a newer block has its address, so it was freed without our seeing it. */
    void (*gone)(struct block_listener *self, const struct block *block, uint64_t weight, bool is_reused);
};

/* Ends the program whose layer it is. Either argument may be NULL. */
void heap_layer_destroy(struct heap_layer *top, struct block_listener *listener);

/* Lists the blocks that a process has, inherited ones too. `top` may be NULL. NULL is the end. */
const struct block *heap_layer_next(const struct heap_layer *top, struct block_cursor *cursor,
                                    uint64_t *weight);
