/* Which blocks were sampled, and the shortcut past every call that has nothing to do with one. */
#pragma once

#include "probe.bpf.h"

/* The live blocks that were sampled; no other block's free is sent. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_SAMPLED_BLOCKS);
    __type(key, struct sampled_block);
    __type(value, __u8);
} sampled_blocks __weak SEC(".maps");

/* How many of them have an address with this hash. It spares nearly every free the look-up. */
SHARED_ARRAY(sampled_filter, __s64, 1 << SAMPLED_FILTER_BITS);

static __always_inline bool sends_every_free(const struct process_state *process)
{
    return !process->inherited.heap_interval ||
           process->inherited.flags & (PROCESS_ALL_FREES | PROCESS_HAS_PARENTS_BLOCKS);
}

static __always_inline bool may_be_sampled(__u64 address)
{
    const __s64 *count = array_at(&sampled_filter, sampled_filter_index(address));
    return count && *count;
}

static __always_inline void count_sampled(struct process_state *process, __u64 address, __s64 change)
{
    __sync_fetch_and_add(&process->sampled_block_count, change);
    __s64 *count = array_at(&sampled_filter, sampled_filter_index(address));
    if (count)
        __sync_fetch_and_add(count, change);
}

static __always_inline bool remember_sampled(const struct hit *hit, __u64 address)
{
    if (hit->traced.process->inherited.flags & PROCESS_ALL_FREES)
        return true;
    struct sampled_block block = {heap_key(hit->traced.process->serial, domain_of(hit)), address};
    __u8 present = 1;
    int error = insert_new(&sampled_blocks, &block, &present);
    if (!error)
        count_sampled(hit->traced.process, address, 1);
    else if (error != -EEXIST)
        count_lost(hit->traced.globals, LOSS_SAMPLED_TABLE);
    return !error || error == -EEXIST;
}

/* Returns whether user space may know the block. */
static __always_inline bool forget_block(const struct hit *hit, __u64 address)
{
    struct process_state *process = hit->traced.process;
    if (!process->inherited.heap_interval || process->inherited.flags & PROCESS_ALL_FREES)
        return true;
    struct sampled_block block = {heap_key(process->serial, domain_of(hit)), address};
    /* A look-up takes no lock. */
    if (!may_be_sampled(address) || !bpf_map_lookup_elem(&sampled_blocks, &block) ||
        (int)bpf_map_delete_elem(&sampled_blocks, &block) != 0)
        return process->inherited.flags & PROCESS_HAS_PARENTS_BLOCKS;
    count_sampled(process, address, -1);
    return true;
}

/* These two go by the registers alone. False means only that the hit must be handled in full. */
static __always_inline bool is_unsampled_free(const struct hit *hit)
{
    return hit->site->action == ACTION_FREE && !sends_every_free(hit->traced.process) &&
           is_first_argument(&hit->site->operands[0]) && !may_be_sampled(REGS_FIRST_ARGUMENT(hit->regs));
}

static __always_inline bool is_unsampled_malloc(const struct hit *hit)
{
    const struct probe_site *site = hit->site;
    if (site->action != ACTION_ALLOC || !(site->flags & SITE_LEAF) ||
        site->operands[ALLOC_COUNT].source | site->operands[ALLOC_OLD_POINTER].source ||
        !is_first_argument(&site->operands[ALLOC_SIZE]))
        return false;
    /* The probability is at most size / interval. A product that wraps round only loses the shortcut. */
    return hit->draw * hit->traced.process->inherited.heap_interval >> 32 > REGS_FIRST_ARGUMENT(hit->regs);
}
