#include "trace/chunk.h"

#include "trace/format.h"
#include "trace/heap_model.h"

struct chunk_encoder {
    struct column columns[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    uint64_t last_values[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    struct heap_model heap, other_domains;
    uint64_t time;
    uint32_t pid, tid, count;
};

struct chunk_encoder *chunk_encoder_create(void)
{
    return NEW(struct chunk_encoder);
}

void chunk_encoder_destroy(struct chunk_encoder *encoder)
{
    if (!encoder)
        return;
    for (int type = 0; type < TRACE_MAX_TYPES; type++)
        for (int field = 0; field < TRACE_MAX_FIELDS; field++)
            column_free(&encoder->columns[type][field]);
    free(encoder);
}

uint32_t chunk_encoder_count(const struct chunk_encoder *encoder)
{
    return encoder->count;
}

/* Most fields are nearly always 0, so zeros are only written once another value follows, or the chunk ends.
 */
static void put_fields(struct chunk_encoder *encoder, const struct event *event)
{
    const struct event_description *description = &event_descriptions[event->type];
    const void *base = event_fields_base(event);
    struct column *columns = encoder->columns[event->type];
    uint64_t *last_values = encoder->last_values[event->type];
    size_t earlier = column_count(&columns[COLUMN_TIME]) - 1;
    for (const struct event_field *field = description->fields, *end = field + description->field_count;
         field < end; field++) {
        if (!field->column)
            continue;
        uint64_t value = event_field_load(field, base), stored = value;
        if (field->is_delta) {
            stored = zigzag(value - last_values[field->column]);
            last_values[field->column] = value;
        }
        if (!stored)
            continue;
        column_pad(&columns[field->column], earlier);
        column_put(&columns[field->column], stored);
    }
}

static void put_last_zeros(struct chunk_encoder *encoder, enum event_type type)
{
    struct column *columns = encoder->columns[type];
    if (type == EVENT_ALLOC || type == EVENT_FREE || !event_type_is_known(type))
        return;
    const struct event_description *description = &event_descriptions[type];
    for (unsigned i = 0; i < description->field_count; i++)
        if (description->fields[i].column && column_count(&columns[description->fields[i].column]))
            column_pad(&columns[description->fields[i].column], column_count(&columns[COLUMN_TIME]));
}

static void put_tag(struct chunk_encoder *encoder, enum event_type type, const struct event *event)
{
    struct column *shared = encoder->columns[0];
    bool is_other_thread = event->pid != encoder->pid || event->tid != encoder->tid;
    column_put(&shared[COLUMN_TAG], (uint64_t)type * 2 + is_other_thread);
    if (!is_other_thread)
        return;
    column_put(&shared[COLUMN_PID], zigzag((uint64_t)event->pid - encoder->pid));
    column_put(&shared[COLUMN_TID], zigzag((uint64_t)event->tid - event->pid));
    encoder->pid = event->pid;
    encoder->tid = event->tid;
}

/* Returns the type's columns. Inlined for each of the common types, it finds them at constant places. */
static struct column *begin_event(struct chunk_encoder *encoder, enum event_type type,
                                  const struct event *event)
{
    put_tag(encoder, type, event);
    /* The format cannot go back in time, so a late event gets the time of the event before it. */
    uint64_t time = MAX(event->time, encoder->time), elapsed = time - encoder->time;
    encoder->time = time;
    column_put(&encoder->columns[type][COLUMN_TIME], elapsed);
    return encoder->columns[type];
}

__attribute__((noinline)) static void put_other(struct chunk_encoder *encoder, const struct event *event)
{
    struct column *columns = begin_event(encoder, event->type, event);
    if (event->type == EVENT_DOMAIN_ALLOC)
        heap_model_put_alloc(&encoder->other_domains, event, columns);
    else if (event->type == EVENT_DOMAIN_FREE)
        heap_model_put_free(&encoder->other_domains, event, columns);
    put_fields(encoder, event);
}

__attribute__((flatten)) int chunk_encoder_add(struct chunk_encoder *encoder, const struct event *events,
                                               size_t count)
{
    for (const struct event *event = events; event < events + count; event++) {
        if (event->time > TRACE_MAX_TIME_NS)
            return fail(-ERANGE, "an event of type %u is dated too late for the trace format", event->type);
        if (event->type == EVENT_ALLOC)
            heap_model_put_alloc(&encoder->heap, event, begin_event(encoder, EVENT_ALLOC, event));
        else if (event->type == EVENT_FREE)
            heap_model_put_free(&encoder->heap, event, begin_event(encoder, EVENT_FREE, event));
        else if (event_type_is_known(event->type))
            put_other(encoder, event);
        else
            return fail(-EINVAL, "events of type %u have no place in the trace format", event->type);
        encoder->count++;
    }
    return 0;
}

static Heapstep__Trace__Column *copy_column(const struct column *column, struct scratch *scratch)
{
    Heapstep__Trace__Column *stored = scratch_message(scratch, &heapstep__trace__column__descriptor);
    stored->planes = scratch_array(scratch, COLUMN_PLANES, sizeof(void *));
    for (int plane = 0; plane < COLUMN_PLANES && column_plane_size(&column->planes[plane]); plane++) {
        size_t size = column_plane_size(&column->planes[plane]);
        Heapstep__Trace__Block *block = stored->planes[stored->n_planes++] = scratch_block(scratch, size);
        memcpy(block->data.data, column->planes[plane].start, size);
    }
    return stored;
}

Heapstep__Trace__Events *chunk_encoder_take(struct chunk_encoder *encoder, struct scratch *scratch)
{
    Heapstep__Trace__Events *chunk = scratch_message(scratch, &heapstep__trace__events__descriptor);
    chunk->count = encoder->count;
    chunk->columns = scratch_array(scratch, (size_t)TRACE_MAX_TYPES * TRACE_MAX_FIELDS, sizeof(void *));
    for (uint32_t type = 0; type < TRACE_MAX_TYPES; type++) {
        put_last_zeros(encoder, type);
        for (uint32_t field = 0; field < TRACE_MAX_FIELDS; field++) {
            struct column *column = &encoder->columns[type][field];
            if (!column_is_all_zeros(column)) {
                Heapstep__Trace__Column *stored = copy_column(column, scratch);
                stored->type = type;
                stored->field = field;
                chunk->columns[chunk->n_columns++] = stored;
            }
            column_clear(column);
        }
    }
    encoder->count = 0;
    return chunk;
}
