/*
 * The addresses of the live sampled blocks. There is no lock. The preload library and the
 * hooks each define one such table.
 *
 * An address hashes to a cell, whose mask says which of its slots are in use. So `free` rules out nearly
 * every block with one load, and the slots' memory is touched only as cells fill up.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum {
    SAMPLES_CELL_BITS = 16,
    SAMPLES_CELLS = 1 << SAMPLES_CELL_BITS,
    SAMPLES_CELL_SPAN = 64,      /* bytes: room for fewer blocks than a cell has slots */
    SAMPLES_CELL_FACTOR = 40503, /* 2^16 over the golden ratio */
    SAMPLES_SLOTS = 15,
    SAMPLES_OVERFLOWED = 1 << SAMPLES_SLOTS, /* in a mask: the cell has had more blocks than slots */
};

typedef _Atomic uintptr_t sample_slot;

extern struct samples {
    _Atomic uint16_t masks[SAMPLES_CELLS];
    sample_slot slots[SAMPLES_SLOTS][SAMPLES_CELLS];
} samples;

/* Neighbouring blocks get neighbouring cells, so that the masks take little of the program's cache. */
static inline uintptr_t samples_cell(uintptr_t block)
{
    uintptr_t line = block / SAMPLES_CELL_SPAN;
    return (line + (line >> SAMPLES_CELL_BITS) * SAMPLES_CELL_FACTOR) % SAMPLES_CELLS;
}

/* 0 if the block is certainly not sampled. */
static inline unsigned samples_mask(uintptr_t block)
{
    return atomic_load_explicit(&samples.masks[samples_cell(block)], memory_order_relaxed);
}

/* False if there was no room: the cell is then marked as overflowed. */
bool samples_add(uintptr_t block);
sample_slot *samples_find(uintptr_t block);
void samples_remove(sample_slot *slot);
void samples_clear_overflow(uintptr_t block);
/* Calls `visit` for each sample in these bytes. It may remove that one. */
void samples_visit(uintptr_t start, size_t size, void (*visit)(uintptr_t block, sample_slot *slot));

/* While a block is being resized, it is not found. */
bool samples_is_held(uintptr_t block);
void samples_hold(sample_slot *slot);
void samples_release(sample_slot *slot);

#pragma GCC visibility pop
