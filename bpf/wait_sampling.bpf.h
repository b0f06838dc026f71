/* Weighs, draws and watches waits, as abi/wait_sampling.h explains. Most of this runs at every switch. */
#pragma once

#include "unwind.bpf.h"

#include "abi/wait_sampling.h"

SHARED_ARRAY(watched_waits, struct watched_waits, 1);
SHARED_ARRAY(unbudgeted_wait_ns, __u64, 1);

enum {
    /* A process's threads share its draws, so that a large pool costs no more than a small one. */
    DRAW_SPACING_PER_THREAD_US = 10000,
    MOST_SHARING_THREADS = 1000,
    /* In spacings: the credit that a place can save, and from how much on a wait there is sure to be drawn.
     */
    FULL_CREDIT = 8,
    SURE_CREDIT = 2,
    MOST_PATIENCE_US = 1000000,
    WATCH_TRIES = 4,
    SLEEPERS_PER_WEIGHT = 256
};

/* Near enough, and far cheaper than a division. */
static __always_inline __u32 rough_us(__u64 ns)
{
    return ns >> 10;
}

static __always_inline __u32 clamped(__u32 value, __u32 least, __u32 most)
{
    return value < least ? least : value > most ? most : value;
}

static __always_inline bool wait_draw(const struct traced *traced, __u32 weight)
{
    traced->thread->waits.weight = weight;
    return weight == 1 || (__u64)bpf_get_prandom_u32() * weight >> 32 == 0;
}

/*
 * Each place earns credit as time passes, and each wait there pays for its chance, whether it is then drawn
 * or not. A place is a hash of two registers. Callers that share one only share their credit, and not a
 * stack.
 */
static __always_inline __u32 wait_weight_at(const struct traced *traced, struct task_struct *task,
                                            const struct user_registers *regs, __u64 now)
{
    struct wait_sampling *waits = &traced->thread->waits;
    __u32 period = traced->globals->sched_period, now_us = rough_us(now);
    __u32 spacing = DRAW_SPACING_PER_THREAD_US * clamped(traced->process->thread_count,
                                                         LEAST_DRAW_SPACING_US / DRAW_SPACING_PER_THREAD_US,
                                                         MOST_SHARING_THREADS);
    __u32 full = FULL_CREDIT * spacing, sure = SURE_CREDIT * spacing;
    /* A new thread starts with none, or a thread for each request would have every wait drawn. */
    if (!waits->has_started) {
        bool is_new = task->nvcsw <= 1;
        for (int place = 0; place < 1 << WAIT_PLACE_BITS; place++)
            waits->paid_until_us[place] = now_us + (is_new ? full : 0);
        waits->has_started = true;
    }
    __u32 *paid_until = &waits->paid_until_us[mix(mix(REGS_IP(regs)) + regs->sp) >> (64 - WAIT_PLACE_BITS)];
    /* One that has passed wraps around to more than any debt. Threads that exit can leave more than is full.
     */
    __u32 debt = *paid_until - now_us;
    if (debt > FULL_CREDIT * DRAW_SPACING_PER_THREAD_US * MOST_SHARING_THREADS)
        debt = 0;
    if (debt > full) {
        debt = full;
        *paid_until = now_us + full;
    }
    __u32 credit = full - debt;
    if ((__u64)credit * period <= sure)
        return period;
    __u32 weight = (sure + credit - 1) / credit;
    *paid_until = now_us + debt + spacing / weight;
    return weight;
}

/* Of a thread that was asleep at its adoption. Its stack is read from outside, while attaching waits. */
static __always_inline __u32 wait_weight_of_sleeper(const struct traced *traced)
{
    __u32 threads = traced->process->thread_count;
    return clamped((threads + SLEEPERS_PER_WEIGHT - 1) / SLEEPERS_PER_WEIGHT, 1,
                   traced->globals->sched_period);
}

/* Twice the thread's last wait, so that the reader is spared an idle pool, whose waits are all long. */
static __always_inline __u32 wait_patience_us(const struct traced *traced, struct task_struct *task,
                                              __u64 now)
{
    struct wait_sampling *waits = &traced->thread->waits;
    __u32 before = waits->off_cpu_us;
    waits->off_cpu_us = rough_us(now - task->se.sum_exec_runtime);
    /* The scheduler's clock is not quite ours, so a short wait can come out below 0. */
    __s32 last = before ? (__s32)(waits->off_cpu_us - before) : 0;
    return 2 * clamped(last < 0 ? 0 : last, LEAST_PATIENCE_US / 2, MOST_PATIENCE_US / 2);
}

/* Returns NULL if the entries that this thread may use are all taken. */
static __always_inline struct watched_wait *watch_reserve(const struct traced *traced, __u64 now)
{
    struct wait_sampling *waits = &traced->thread->waits;
    waits->since = now;
    waits->jiffies = bpf_jiffies64();
    waits->watch_index = WATCHED_WAIT_COUNT;
    struct watched_waits *table = array_at(&watched_waits, 0);
    if (!table)
        return 0;
    if (!table->is_in_use)
        table->is_in_use = true;
    __u32 first = mix(traced->thread->tid) >> (64 - WATCHED_WAIT_BITS);
    for (__u32 i = 0; i < WATCH_TRIES; i++) {
        __u64 index = first + i;
        barrier_var(index);
        struct watched_wait *entry = &table->entries[index % WATCHED_WAIT_COUNT];
        if (!entry->since && __sync_val_compare_and_swap(&entry->since, 0, WATCH_BEING_WRITTEN) == 0) {
            waits->watch_index = index % WATCHED_WAIT_COUNT;
            return entry;
        }
    }
    return 0;
}

static __always_inline void watch_submit(const struct traced *traced, struct watched_wait *entry, __u64 now)
{
    entry->serial = traced->process->serial;
    entry->tid = traced->thread->tid;
    entry->slot = traced->thread->slot;
    /* The reader acts on an entry only milliseconds later, so the processor need not keep this order. */
    barrier();
    *(volatile __u64 *)&entry->since = now;
}

static __always_inline bool was_found(__u64 index, __u64 since)
{
    struct watched_waits *table = array_at(&watched_waits, 0);
    barrier_var(index);
    return table && index < WATCHED_WAIT_COUNT &&
           __sync_val_compare_and_swap(&table->entries[index].since, since, 0) != since;
}

/* If the reader has found the wait meanwhile, it is traced from here on. */
static __always_inline void watch_end(const struct traced *traced)
{
    struct wait_sampling *waits = &traced->thread->waits;
    __u64 since = waits->since;
    if (!since)
        return;
    waits->since = 0;
    if (was_found(waits->watch_index, since)) {
        traced->thread->is_wait_traced = true;
    } else if (waits->jiffies != (__u32)bpf_jiffies64()) { /* which spares the short waits a clock reading */
        __u64 length_us = clamped(rough_us(bpf_ktime_get_ns() - since), 0, MOST_PATIENCE_US);
        waits->variance += length_us * length_us * (waits->weight - 1);
    }
}

static __always_inline void wait_add_unbudgeted_cost(__u64 ns)
{
    __u64 *total = ns ? array_at(&unbudgeted_wait_ns, 0) : 0;
    if (total)
        __sync_fetch_and_add(total, ns);
}

static __always_inline void wait_cost_end(const struct traced *traced, __u64 began, __u64 hook_ns)
{
    __u32 period = traced->globals->sched_period;
    if (period == 1 || traced->thread->waits.weight == period)
        cost_end(traced, began, COST_SCHED, hook_ns);
    else if (began)
        wait_add_unbudgeted_cost((bpf_ktime_get_ns() - began + hook_ns) * COST_SAMPLING);
}
