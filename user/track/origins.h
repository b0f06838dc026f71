/*
 * Where live blocks came from. Private to this folder.
 *
 * An origin is a stack, a thread, a kind of step and a domain. A block stores only its origin's number, which
 * keeps it small, and the origin counts its live blocks. An origin without any is idle. Most idle origins
 * soon get another block, so they are dropped only when their thread exits, or all at once when there are too
 * many.
 */
#pragma once

#include "track/entries.h"

struct origin_entry {
    struct thread_entry *thread; /* to which it holds a reference; NULL if the number is not in use */
    const struct tracked_kind *kind;
    stack_id stack;
    uint32_t domain, live_blocks;
};

/* All zeros is an empty set. The members are here only so that the common paths can be inlined. */
struct origins {
    VECTOR(struct origin_entry) entries; /* by number */
    VECTOR(uint32_t) unused;             /* numbers */
    size_t sweep_at;                     /* the count of entries at which the idle ones are next dropped */
    uint32_t recent[1 << 12];            /* numbers by a hash of stack and thread; each is only a guess */
};

void origins_deinit(struct origins *origins);
/* The slow path of origins_add_block(). */
uint32_t origins_find_or_add(struct origins *origins, const struct origin_entry *origin, bool *is_new);
void origins_drop(struct origins *origins, uint32_t number);
/* Call it just before the thread is marked as exited. */
void origins_on_thread_exit(struct origins *origins, struct thread_entry *thread);

/* Returns the number of the new block's origin, and sets `is_new` if that has only now been added. */
static inline uint32_t origins_add_block(struct origins *origins, struct origin_entry origin, bool *is_new)
{
    uint64_t key = origin.stack + origin.thread->view.number * 1237;
    uint32_t *recent = &origins->recent[key % ARRAY_SIZE(origins->recent)];
    const struct origin_entry *guess =
        *recent < origins->entries.count ? &origins->entries.items[*recent] : NULL;
    if (!guess || guess->stack != origin.stack || guess->thread != origin.thread ||
        guess->kind != origin.kind || guess->domain != origin.domain)
        *recent = origins_find_or_add(
            origins, &(struct origin_entry){origin.thread, origin.kind, origin.stack, origin.domain}, is_new);
    origins->entries.items[*recent].live_blocks++;
    return *recent;
}

/* This may free the entry of the origin's thread. */
static inline void origins_remove_block(struct origins *origins, uint32_t number)
{
    struct origin_entry *origin = &origins->entries.items[number];
    if (!--origin->live_blocks && origin->thread->view.has_exited)
        origins_drop(origins, number);
}
