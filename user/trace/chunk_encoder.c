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
            for (int plane = 0; plane < COLUMN_PLANES; plane++)
                vector_free(&encoder->columns[type][field].planes[plane]);
    free(encoder);
}

uint32_t chunk_encoder_count(const struct chunk_encoder *encoder)
{
    return encoder->count;
}

static void put_fields(struct chunk_encoder *encoder, const struct event *event)
{
    const struct event_description *description = &event_descriptions[event->type];
    const void *base = event_fields_base(event);
    for (unsigned i = 0; i < description->field_count; i++) {
        const struct event_field *field = &description->fields[i];
        if (!field->column)
            continue;
        uint64_t value = event_field_load(field, base),
                 *last = &encoder->last_values[event->type][field->column];
        column_put(&encoder->columns[event->type][field->column],
                   field->is_delta ? zigzag(value - *last) : value);
        *last = value;
    }
}

static void put_other(struct chunk_encoder *encoder, const struct event *event, struct column *columns)
{
    if (event->type == EVENT_DOMAIN_ALLOC)
        heap_model_put_alloc(&encoder->other_domains, event, columns);
    else if (event->type == EVENT_DOMAIN_FREE)
        heap_model_put_free(&encoder->other_domains, event, columns);
    put_fields(encoder, event);
}

static void put_tag(struct chunk_encoder *encoder, const struct event *event)
{
    struct column *shared = encoder->columns[0];
    bool is_other_thread = event->pid != encoder->pid || event->tid != encoder->tid;
    column_put(&shared[COLUMN_TAG], (uint64_t)event->type * 2 + is_other_thread);
    if (!is_other_thread)
        return;
    column_put(&shared[COLUMN_PID], zigzag((uint64_t)event->pid - encoder->pid));
    column_put(&shared[COLUMN_TID], zigzag((uint64_t)event->tid - event->pid));
    encoder->pid = event->pid;
    encoder->tid = event->tid;
}

int chunk_encoder_add(struct chunk_encoder *encoder, const struct event *event)
{
    if (!event_type_is_known(event->type))
        return fail(-EINVAL, "events of type %u have no place in the trace format", event->type);
    if (event->time > TRACE_MAX_TIME_NS)
        return fail(-ERANGE, "an event of type %u is dated too late for the trace format", event->type);
    put_tag(encoder, event);
    struct column *columns = encoder->columns[event->type];
    /* The format cannot go back in time, so a late event gets the time of the event before it. */
    uint64_t time = MAX(event->time, encoder->time);
    column_put(&columns[COLUMN_TIME], time - encoder->time);
    encoder->time = time;
    if (event->type == EVENT_ALLOC)
        heap_model_put_alloc(&encoder->heap, event, columns);
    else if (event->type == EVENT_FREE)
        heap_model_put_free(&encoder->heap, event, columns);
    else
        put_other(encoder, event, columns);
    encoder->count++;
    return 0;
}

static Heapstep__Trace__Column *compress_column(const struct column *column, struct scratch *scratch)
{
    Heapstep__Trace__Column *stored = scratch_message(scratch, &heapstep__trace__column__descriptor);
    stored->planes = scratch_array(scratch, COLUMN_PLANES, sizeof(void *));
    for (int plane = 0; plane < COLUMN_PLANES && column->planes[plane].count; plane++) {
        ProtobufCBinaryData bytes = {column->planes[plane].count, column->planes[plane].items};
        stored->planes[stored->n_planes++] = scratch_compress(scratch, bytes);
    }
    return stored;
}

Heapstep__Trace__Events *chunk_encoder_take(struct chunk_encoder *encoder, struct scratch *scratch)
{
    Heapstep__Trace__Events *chunk = scratch_message(scratch, &heapstep__trace__events__descriptor);
    chunk->count = encoder->count;
    chunk->columns = scratch_array(scratch, (size_t)TRACE_MAX_TYPES * TRACE_MAX_FIELDS, sizeof(void *));
    for (uint32_t type = 0; type < TRACE_MAX_TYPES; type++) {
        for (uint32_t field = 0; field < TRACE_MAX_FIELDS; field++) {
            struct column *column = &encoder->columns[type][field];
            if (column->bits_seen) {
                Heapstep__Trace__Column *stored = compress_column(column, scratch);
                stored->type = type;
                stored->field = field;
                chunk->columns[chunk->n_columns++] = stored;
            }
            column->bits_seen = 0;
            for (int plane = 0; plane < COLUMN_PLANES; plane++)
                column->planes[plane].count = 0;
        }
    }
    encoder->count = 0;
    return chunk;
}
