/* Which blocks are sampled, and which frees concern them. */
#include "inprocess/hooks/stub.h"

#include "inprocess/hooks/gaps.h"

enum {
    BLOCKS_AT_ONCE = 64
};

static struct hook_counter *counter_of(uint64_t sp)
{
    return (struct hook_counter *)((char *)hook_wiped.locals.counters + hook_counter_offset(sp));
}

/* The distribution has no memory, so a gap that is used up by another thread, or lost, biases nothing. */
uint64_t sampling_draw(uint64_t sp, uint64_t size, uint64_t interval)
{
    struct hook_counter *counter = counter_of(sp);
    uint64_t gap = counter->gap, mean = counter->interval, random = counter->random;
    if (!mean) {
        random = hook_mix(SETTING(token) + hook_mix((uint64_t)counter));
        gap = gap_draw(&random, mean = interval);
    }
    bool is_sampled = size > gap;
    counter->gap = is_sampled ? gap_draw(&random, interval) : gap - size;
    counter->interval = is_sampled ? interval : mean;
    counter->random = random;
    return is_sampled ? mean : HOOK_NOT_SAMPLED;
}

void sampling_idle(uint64_t sp)
{
    *counter_of(sp) = (struct hook_counter){hook_globals.idle_gap};
}

/* abi/hooks.h explains the hand-over. */
static void take_some_blocks(uint64_t count)
{
    struct hook_globals *globals = &hook_globals;
    if (__atomic_load_n(&globals->blocks_taken, __ATOMIC_RELAXED) > count)
        return;
    uint32_t first = __atomic_fetch_add(&globals->blocks_taken, BLOCKS_AT_ONCE, __ATOMIC_SEQ_CST);
    if (first > count)
        return;
    for (uint32_t i = first; i < first + BLOCKS_AT_ONCE && i < count; i++)
        samples_add(globals->blocks[i % HOOK_MAX_HANDED_OVER]);
    if (__atomic_add_fetch(&globals->blocks_added, BLOCKS_AT_ONCE, __ATOMIC_SEQ_CST) <= count)
        return;
    __atomic_store_n(&globals->cell_mask, SAMPLES_CELLS - 1, __ATOMIC_SEQ_CST);
    samples_clear_overflow(0);
}

bool sampling_forget(uint64_t key)
{
    bool takes_all = !__atomic_load_n(&hook_globals.cell_mask, __ATOMIC_ACQUIRE);
    uint64_t listed = takes_all ? __atomic_load_n(&hook_globals.block_count, __ATOMIC_ACQUIRE) : 0;
    if (listed)
        take_some_blocks(listed - 1);
    sample_slot *slot = samples_find(key);
    if (slot)
        samples_remove(slot);
    return slot || takes_all || samples_mask(key) & SAMPLES_OVERFLOWED;
}
