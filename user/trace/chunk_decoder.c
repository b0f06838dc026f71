#include "trace/chunk.h"

#include "trace/heap_model.h"
#include "trace/schema.h"

struct chunk_decoder {
    struct column_cursor columns[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    uint64_t last_values[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    bool is_open[TRACE_MAX_TYPES];
    uint8_t zeros[TRACE_MAX_CHUNK_EVENTS]; /* what a column that was left out holds */
    struct heap_model *heap;
    struct catalog_counts known;
    struct skipped_events skipped;
    uint64_t time;
    uint32_t pid, tid, remaining;
    bool malformed, has_ended;
};

struct chunk_decoder *chunk_decoder_create(void)
{
    struct chunk_decoder *decoder = NEW(struct chunk_decoder);
    decoder->heap = heap_model_create();
    return decoder;
}

void chunk_decoder_destroy(struct chunk_decoder *decoder)
{
    if (decoder)
        heap_model_destroy(decoder->heap);
    free(decoder);
}

struct skipped_events chunk_decoder_skipped(const struct chunk_decoder *decoder)
{
    return decoder->skipped;
}

/* Only when a type turns up, so that a tiny chunk takes little time. */
static void open_type(struct chunk_decoder *decoder, uint64_t type)
{
    if (decoder->is_open[type])
        return;
    decoder->is_open[type] = true;
    for (int field = 0; field < TRACE_MAX_FIELDS; field++)
        decoder->columns[type][field] =
            (struct column_cursor){.planes = {{decoder->zeros, decoder->zeros + sizeof(decoder->zeros)}}};
}

int chunk_decoder_load(struct chunk_decoder *decoder, const Heapstep__Trace__Events *chunk,
                       struct catalog_counts known, struct scratch *scratch, size_t expansion_limit)
{
    if (chunk->count > TRACE_MAX_CHUNK_EVENTS)
        return damaged("a record holds more than the limit of %d events", TRACE_MAX_CHUNK_EVENTS);
    decoder->known = known;
    decoder->remaining = chunk->count;
    memset(decoder->is_open, 0, sizeof(decoder->is_open));
    open_type(decoder, 0);
    for (size_t i = 0; i < chunk->n_columns; i++) {
        const Heapstep__Trace__Column *column = chunk->columns[i];
        if (column->type >= TRACE_MAX_TYPES || column->field >= TRACE_MAX_FIELDS)
            continue;
        open_type(decoder, column->type);
        struct column_cursor *cursor = &decoder->columns[column->type][column->field];
        *cursor = (struct column_cursor){0};
        for (size_t plane = 0; plane < MIN(column->n_planes, COLUMN_PLANES); plane++) {
            ProtobufCBinaryData bytes;
            TRY(scratch_expand(scratch, column->planes[plane], expansion_limit, &bytes));
            cursor->planes[plane].next = bytes.data;
            cursor->planes[plane].end = bytes.len ? bytes.data + bytes.len : bytes.data;
        }
    }
    return 0;
}

static void store_field(void *base, const struct field *field, uint64_t value)
{
    void *member = (char *)base + field->offset;
    if (field->size == sizeof(uint64_t))
        *(uint64_t *)member = value;
    else if (field->size == sizeof(uint32_t))
        *(uint32_t *)member = (uint32_t)value;
    else
        *(uint8_t *)member = (uint8_t)value;
}

/* Returns 0 if an enum has a value that this version does not know. */
static int get_fields(struct chunk_decoder *decoder, enum event_type type, void *base)
{
    int is_known = 1;
    for (const struct field *field = schema_fields[type]; field->number; field++) {
        uint64_t value = column_get(&decoder->columns[type][field->number], &decoder->malformed);
        if (field->kind == FIELD_DELTA)
            value = decoder->last_values[type][field->number] += unzigzag(value);
        else if (field->kind == FIELD_ENUM && value > field->largest)
            is_known = 0;
        else if ((field->kind == FIELD_STRING && value >= decoder->known.strings) ||
                 (field->kind == FIELD_STACK && value >= decoder->known.stacks))
            return damaged("an event refers to a string or stack that is not there");
        store_field(base, field, value);
    }
    decoder->skipped.unknown_values += !is_known;
    return is_known;
}

/* Reads what every event has, and returns its type. */
static int get_common(struct chunk_decoder *decoder, struct event *event)
{
    struct column_cursor *shared = decoder->columns[0];
    uint64_t tag = column_get(&shared[COLUMN_TAG], &decoder->malformed), type = tag / 2;
    if (type == 0 || type >= TRACE_MAX_TYPES)
        return damaged("an event has no valid type");
    if (tag & 1) {
        decoder->pid += (uint32_t)unzigzag(column_get(&shared[COLUMN_PID], &decoder->malformed));
        decoder->tid =
            decoder->pid + (uint32_t)unzigzag(column_get(&shared[COLUMN_TID], &decoder->malformed));
    }
    open_type(decoder, type);
    uint64_t elapsed = column_get(&decoder->columns[type][COLUMN_TIME], &decoder->malformed);
    if (elapsed > TRACE_MAX_TIME_NS - decoder->time)
        return damaged("an event is dated past the limit of nine years");
    decoder->time += elapsed;
    *event = (struct event){.time = decoder->time, .pid = decoder->pid, .tid = decoder->tid, .type = type};
    return (int)type;
}

/* Returns 0 for an event that is skipped. */
static int get_event(struct chunk_decoder *decoder, struct event *event, struct memory_reading *reading)
{
    if (decoder->has_ended)
        return damaged("events follow the last one");
    int type = get_common(decoder, event);
    TRY(type);
    switch (type) {
    case EVENT_ALLOC:
        heap_model_get_alloc(decoder->heap, event, decoder->columns[type], &decoder->malformed);
        if (event->heap.stack >= decoder->known.stacks)
            return damaged("an allocation refers to a stack that is not there");
        break;
    case EVENT_FREE:
        heap_model_get_free(decoder->heap, event, decoder->columns[type], &decoder->malformed);
        break;
    case EVENT_MEMORY:
        event->memory = reading;
        return get_fields(decoder, type, reading);
    case EVENT_END:
        decoder->has_ended = true;
        break;
    default:
        break;
    }
    if (schema_fields[type])
        return schema_fields[type]->number ? get_fields(decoder, type, event) : 1;
    decoder->skipped.unknown_types++;
    return 0;
}

int chunk_decoder_next(struct chunk_decoder *decoder, struct event_batch *batch)
{
    for (batch->count = 0; decoder->remaining && batch->count < CHUNK_BATCH; decoder->remaining--) {
        int kept = get_event(decoder, &batch->events[batch->count], &batch->readings[batch->count]);
        if (decoder->malformed)
            return damaged("a column of events is malformed");
        TRY(kept);
        batch->count += (size_t)kept;
    }
    return decoder->remaining > 0;
}
