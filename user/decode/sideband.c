#include "decode/sideband.h"

#include <stdarg.h>

#include "base/table.h"
#include "base/vector.h"

/* A fleet's worth of short processes must not fill the trace with one complaint each. */
enum {
    MAX_WARNINGS = 100
};

struct sideband {
    struct catalog *catalog;
    uint64_t (*clock)(void);
    VECTOR(struct sideband_item) items; /* by time, from `next` on */
    size_t next;
    struct table warned;    /* a set of hashes */
    struct table announced; /* the set of sources that EVENT_STEP_SOURCE has named */
};

struct sideband *sideband_create(struct catalog *catalog, uint64_t (*clock)(void))
{
    struct sideband *sideband = NEW(struct sideband);
    *sideband = (struct sideband){catalog, clock, .warned = TABLE_OF(char), .announced = TABLE_OF(char)};
    return sideband;
}

void sideband_destroy(struct sideband *sideband)
{
    if (!sideband)
        return;
    vector_free(&sideband->items);
    table_free(&sideband->warned);
    table_free(&sideband->announced);
    free(sideband);
}

/* The queue is not always emptied, so what has been taken is dropped once it is the larger part. */
static void drop_taken(struct sideband *sideband)
{
    if (sideband->next <= sideband->items.count / 2)
        return;
    sideband->items.count -= sideband->next;
    memmove(sideband->items.items, sideband->items.items + sideband->next,
            sideband->items.count * vector_item_size(&sideband->items));
    sideband->next = 0;
}

/* Returns the item, for the caller to fill in. */
static struct sideband_item *add(struct sideband *sideband, uint64_t time, enum sideband_type type,
                                 struct process_key process)
{
    drop_taken(sideband);
    struct sideband_item *place = vector_add(&sideband->items);
    for (; place > sideband->items.items + sideband->next && place[-1].time > time; place--)
        place[0] = place[-1];
    *place = (struct sideband_item){time, type, process};
    return place;
}

void sideband_add_event(struct sideband *sideband, struct event event)
{
    add(sideband, sideband->clock(), SIDEBAND_EVENT, (struct process_key){0})->event = event;
}

void sideband_add_process_event(struct sideband *sideband, struct process_key process, struct event event)
{
    add(sideband, sideband->clock(), SIDEBAND_PROCESS_EVENT, process)->event = event;
}

void sideband_add_memory(struct sideband *sideband, struct process_key process,
                         const struct memory_reading *reading, bool is_last)
{
    struct sideband_item *item = add(sideband, sideband->clock(), SIDEBAND_MEMORY, process);
    item->memory.reading = *reading;
    item->memory.is_last = is_last;
}

void sideband_add_step_source(struct sideband *sideband, string_id source)
{
    bool is_new;
    table_insert(&sideband->announced, source, &is_new);
    if (is_new)
        sideband_add_event(sideband, (struct event){.type = EVENT_STEP_SOURCE, .source.name = source});
}

void sideband_add_group_change(struct sideband *sideband, struct process_key process, unsigned group,
                               bool is_dropped)
{
    enum sideband_type type = is_dropped ? SIDEBAND_GROUP_DROPPED : SIDEBAND_GROUP_RESUMED;
    add(sideband, sideband->clock(), type, process)->group = group;
}

void sideband_add_detached(struct sideband *sideband, struct process_key process)
{
    add(sideband, sideband->clock(), SIDEBAND_DETACHED, process);
}

void sideband_add_description(struct sideband *sideband, struct process_key process, uint64_t since,
                              const struct process_description *description)
{
    add(sideband, since, SIDEBAND_DESCRIPTION, process)->description = *description;
}

void sideband_add_runtime(struct sideband *sideband, struct process_key process, uint64_t since,
                          struct runtime_instance instance)
{
    add(sideband, since, SIDEBAND_RUNTIME, process)->runtime = instance;
}

void sideband_warn_of_steps(struct sideband *sideband, unsigned scope, string_id source, const char *kind,
                            const char *text)
{
    char overflow[64];
    /* This one stands for any number of others, so it cannot name their steps. */
    if (sideband->warned.count >= MAX_WARNINGS) {
        snprintf(overflow, sizeof(overflow), "There were more warnings than the %d shown.", MAX_WARNINGS);
        text = overflow;
        source = 0;
        kind = NULL;
    }
    bool is_new;
    uint64_t steps = ((uint64_t)source << 8) + (kind ? 3 * hash_bytes(kind, strlen(kind)) : 0);
    table_insert(&sideband->warned, hash_bytes(text, strlen(text)) + scope + steps, &is_new);
    if (!is_new)
        return;
    struct event event = {.type = EVENT_WARNING};
    event.warning.text = catalog_add_string(sideband->catalog, text);
    event.warning.source = source;
    event.warning.kind = catalog_add_string(sideband->catalog, kind ?: "");
    event.warning.heap_incomplete = scope & WARN_HEAP;
    event.warning.steps_incomplete = scope & WARN_STEPS;
    event.warning.steps_wrong = (scope & WARN_WRONG_STEPS) == WARN_WRONG_STEPS;
    sideband_add_event(sideband, event);
}

void sideband_warn(struct sideband *sideband, unsigned scope, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    sideband_warn_of_steps(sideband, scope, 0, NULL, text);
}

bool sideband_take(struct sideband *sideband, uint64_t time, struct sideband_item *item)
{
    if (sideband->next == sideband->items.count || sideband->items.items[sideband->next].time > time)
        return false;
    *item = sideband->items.items[sideband->next++];
    return true;
}
