#include "track/origins.h"

#include "track/task_table.h"

enum {
    /* Most programs have fewer origins than this in all, and so never pay for a sweep. */
    SWEEP_AT_LEAST = 1 << 15
};

static uint64_t key_of(const struct origin_entry *origin)
{
    return (uint64_t)origin->domain << 56 | (uint64_t)origin->kind->index << 32 | origin->stack;
}

void origins_deinit(struct origins *origins)
{
    vector_for_each(origin, &origins->entries)
        if (origin->thread)
            thread_entry_release(origin->thread);
    vector_free(&origins->entries);
    vector_free(&origins->unused);
}

void origins_drop(struct origins *origins, uint32_t number)
{
    struct origin_entry *origin = &origins->entries.items[number];
    table_remove(&origin->thread->origins, key_of(origin));
    thread_entry_release(TAKE(origin->thread));
    vector_push(&origins->unused, number);
}

/*
 * The next sweep waits until there is room for as many again as are left, so the cost for each is constant.
 */
static void drop_idle(struct origins *origins)
{
    for (uint32_t number = 0; number < origins->entries.count; number++)
        if (origins->entries.items[number].thread && !origins->entries.items[number].live_blocks)
            origins_drop(origins, number);
    origins->sweep_at = 2 * (origins->entries.count - origins->unused.count);
}

static uint32_t take_number(struct origins *origins)
{
    if (!origins->unused.count && origins->entries.count >= MAX(origins->sweep_at, (size_t)SWEEP_AT_LEAST))
        drop_idle(origins);
    if (origins->unused.count)
        return origins->unused.items[--origins->unused.count];
    (void)vector_add(&origins->entries);
    return (uint32_t)origins->entries.count - 1;
}

uint32_t origins_find_or_add(struct origins *origins, const struct origin_entry *origin, bool *is_new)
{
    const uint32_t *known = table_find(&origin->thread->origins, key_of(origin));
    if (known)
        return *known;
    uint32_t number = take_number(origins);
    origins->entries.items[number] = *origin;
    *(uint32_t *)table_insert(&origin->thread->origins, key_of(origin), NULL) = number;
    origin->thread->has_had_origins = true;
    thread_entry_retain(origin->thread);
    *is_new = true;
    return number;
}

/* The thread allocates no more, so it needs no table. Its other origins go with their last blocks. */
void origins_on_thread_exit(struct origins *origins, struct thread_entry *thread)
{
    AUTO(table_free) struct table numbers = thread->origins;
    thread->origins = TABLE_OF(uint32_t);
    table_for_each(uint32_t, number, &numbers)
        if (!origins->entries.items[*number].live_blocks)
            origins_drop(origins, *number);
}
