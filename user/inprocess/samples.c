#include "inprocess/samples.h"

enum {
    HELD = 1 /* no block of the standard allocators has an odd address */
};

static sample_slot *find_value(uintptr_t block, uintptr_t value)
{
    for (unsigned mask = samples_mask(block) & ~SAMPLES_OVERFLOWED; mask; mask &= mask - 1) {
        sample_slot *slot = &samples.slots[__builtin_ctz(mask)][samples_cell(block)];
        if (*slot == value)
            return slot;
    }
    return NULL;
}

sample_slot *samples_find(uintptr_t block)
{
    return block ? find_value(block, block) : NULL;
}

bool samples_is_held(uintptr_t block)
{
    return find_value(block, block | HELD) != NULL;
}

bool samples_add(uintptr_t block)
{
    /* It was freed by a function that we do not wrap. */
    if (samples_find(block))
        return true;
    uintptr_t cell = samples_cell(block);
    for (unsigned index = 0; index < SAMPLES_SLOTS; index++) {
        if (!(atomic_fetch_or(&samples.masks[cell], 1U << index) & 1U << index)) {
            samples.slots[index][cell] = block;
            return true;
        }
    }
    samples.masks[cell] |= SAMPLES_OVERFLOWED;
    return false;
}

void samples_remove(sample_slot *slot)
{
    size_t position = ((uintptr_t)slot - (uintptr_t)samples.slots) / sizeof(*slot);
    *slot = 0;
    samples.masks[position % SAMPLES_CELLS] &= ~(1U << position / SAMPLES_CELLS);
}

void samples_clear_overflow(uintptr_t block)
{
    samples.masks[samples_cell(block)] &= ~SAMPLES_OVERFLOWED;
}

void samples_visit(uintptr_t start, size_t size, void (*visit)(uintptr_t block, sample_slot *slot))
{
    for (uintptr_t line = start - start % SAMPLES_CELL_SPAN; line < start + size; line += SAMPLES_CELL_SPAN) {
        for (unsigned mask = samples_mask(line) & ~SAMPLES_OVERFLOWED; mask; mask &= mask - 1) {
            sample_slot *slot = &samples.slots[__builtin_ctz(mask)][samples_cell(line)];
            uintptr_t block = *slot;
            if (block - start < size)
                visit(block, slot);
        }
    }
}

void samples_hold(sample_slot *slot)
{
    *slot |= HELD;
}

void samples_release(sample_slot *slot)
{
    *slot &= ~(uintptr_t)HELD;
}
