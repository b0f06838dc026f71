#include "trace/chunk.h"

#include "trace/format.h"
#include "trace/heap_model.h"

/* What changes with every event. A batch works on a copy, which can stay in registers. */
struct event_state {
    uint64_t time;
    uint32_t pid, tid;
    bool malformed;
};

struct chunk_decoder {
    struct column_cursor columns[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    uint64_t last_values[TRACE_MAX_TYPES][TRACE_MAX_FIELDS];
    bool is_open[TRACE_MAX_TYPES];
    uint8_t zeros[TRACE_MAX_CHUNK_EVENTS]; /* what a column that was left out holds */
    struct heap_model heap, other_domains;
    struct catalog_counts known;
    struct skipped_events skipped;
    struct event_state state;
    uint32_t remaining;
    bool has_ended;
};

struct chunk_decoder *chunk_decoder_create(void)
{
    return NEW(struct chunk_decoder);
}

void chunk_decoder_destroy(struct chunk_decoder *decoder)
{
    free(decoder);
}

struct skipped_events chunk_decoder_skipped(const struct chunk_decoder *decoder)
{
    return decoder->skipped;
}

/*
 * Points a type's columns at zeros, which is what a column holds if the chunk leaves it out. That is put off
 * until the type turns up, so that reading many tiny chunks stays fast.
 */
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
    for (int type = 0; type <= EVENT_FREE; type++)
        open_type(decoder, type);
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

static int fail_malformed(void)
{
    return damaged("a column of events is malformed");
}

static int fail_after_end(void)
{
    return damaged("events follow the last one");
}

/* Returns 0 if an enum has a value that this version does not know. */
static int get_fields(struct chunk_decoder *decoder, enum event_type type, void *base)
{
    const struct event_description *description = &event_descriptions[type];
    bool is_known = true, malformed = false;
    for (unsigned i = 0; i < description->field_count; i++) {
        const struct event_field *field = &description->fields[i];
        if (!field->column)
            continue;
        uint64_t value = column_get(&decoder->columns[type][field->column], &malformed);
        if (field->is_delta)
            value = decoder->last_values[type][field->column] += unzigzag(value);
        if ((field->kind == FIELD_ENUM || field->kind == FIELD_FLAG) && value > field->largest)
            is_known = false;
        else if ((field->kind == FIELD_STRING && value >= decoder->known.strings) ||
                 (field->kind == FIELD_STACK && value >= decoder->known.stacks))
            return damaged("an event refers to a string or stack that is not there");
        event_field_store(field, base, value);
    }
    decoder->skipped.unknown_values += !is_known;
    return malformed ? fail_malformed() : is_known;
}

static int check_stack(const struct chunk_decoder *decoder, const struct event *event)
{
    return event->heap.stack < decoder->known.stacks
               ? 1
               : damaged("an allocation refers to a stack that is not there");
}

static int get_block_of_domain(struct chunk_decoder *decoder, struct event *event)
{
    bool malformed = false;
    (event->type == EVENT_DOMAIN_ALLOC ? heap_model_get_alloc : heap_model_get_free)(
        &decoder->other_domains, event, decoder->columns[event->type], &malformed);
    return malformed ? fail_malformed() : check_stack(decoder, event);
}

/* Reads the rest of an event that is not of the two commonest types. Returns 0 if it is to be skipped. */
__attribute__((noinline)) static int get_other(struct chunk_decoder *decoder, struct event *event,
                                               struct memory_reading *reading)
{
    enum event_type type = event->type;
    if (!event_type_is_known(type)) {
        decoder->skipped.unknown_types++;
        return 0;
    }
    if (type == EVENT_END && decoder->remaining > 1)
        return fail_after_end();
    decoder->has_ended = type == EVENT_END;
    if (type == EVENT_DOMAIN_ALLOC || type == EVENT_DOMAIN_FREE)
        TRY(get_block_of_domain(decoder, event));
    if (type != EVENT_MEMORY)
        return get_fields(decoder, type, event);
    event->memory = reading;
    return get_fields(decoder, type, reading);
}

/* Inlined for each of the common types, which makes the places of their columns constants. */
__attribute__((always_inline)) static inline int begin_event(struct chunk_decoder *decoder,
                                                             struct event_state *state, enum event_type type,
                                                             struct event *event)
{
    uint64_t elapsed = column_get(&decoder->columns[type][COLUMN_TIME], &state->malformed);
    if (elapsed > TRACE_MAX_TIME_NS - state->time)
        return damaged("an event is dated past the limit of nine years");
    state->time += elapsed;
    *event = (struct event){.time = state->time, .pid = state->pid, .tid = state->tid, .type = type};
    return 0;
}

/* Returns 0 for an event that is skipped. */
static int get_event(struct chunk_decoder *decoder, struct event_state *state, struct event *event,
                     struct memory_reading *reading)
{
    struct column_cursor *shared = decoder->columns[0];
    uint64_t tag = column_get(&shared[COLUMN_TAG], &state->malformed), type = tag / 2;
    if (tag & 1) {
        state->pid += (uint32_t)unzigzag(column_get(&shared[COLUMN_PID], &state->malformed));
        state->tid = state->pid + (uint32_t)unzigzag(column_get(&shared[COLUMN_TID], &state->malformed));
    }
    if (type == EVENT_ALLOC) {
        TRY(begin_event(decoder, state, EVENT_ALLOC, event));
        heap_model_get_alloc(&decoder->heap, event, decoder->columns[EVENT_ALLOC], &state->malformed);
        return check_stack(decoder, event);
    }
    if (type == EVENT_FREE) {
        TRY(begin_event(decoder, state, EVENT_FREE, event));
        heap_model_get_free(&decoder->heap, event, decoder->columns[EVENT_FREE], &state->malformed);
        return 1;
    }
    if (type == 0 || type >= TRACE_MAX_TYPES)
        return damaged("an event has no valid type");
    open_type(decoder, type);
    TRY(begin_event(decoder, state, type, event));
    return get_other(decoder, event, reading);
}

__attribute__((flatten)) int chunk_decoder_next(struct chunk_decoder *decoder, struct event_batch *batch)
{
    struct event_state state = decoder->state;
    size_t count = 0;
    int kept = decoder->has_ended ? fail_after_end() : 0;
    for (; kept >= 0 && decoder->remaining && count < CHUNK_BATCH; decoder->remaining--) {
        kept = get_event(decoder, &state, &batch->events[count], &batch->readings[count]);
        if (state.malformed)
            kept = fail_malformed();
        count += kept > 0;
    }
    decoder->state = state;
    batch->count = count;
    return kept < 0 ? kept : decoder->remaining > 0;
}
