/*
 * The table of events (event_table.h) as data, for code that treats all types alike: the encoder and the
 * decoder of traces, and the lines of NDJSON and `heapstep trace`.
 */
#pragma once

#include "event/event.h"

enum {
    EVENT_TYPE_LIMIT = 64, /* every type's number is below this */
    EVENT_MAX_FIELDS = 16
};

/* What `heapstep trace --events` selects by. */
enum event_group {
    EVENTS_HEAP,
    EVENTS_STEPS,
    EVENTS_SCHED,
    EVENTS_SAMPLES,
    EVENTS_MEMORY,
    EVENTS_PROCESS,
    EVENTS_COST,
    EVENTS_QUALITY /* never left out, so it has no name */
};

/* Indexed by the enum, and ended by NULL. */
extern const char *const event_group_names[];

enum field_kind {
    FIELD_NUMBER,
    FIELD_DURATION,
    FIELD_ADDRESS,
    FIELD_FLAG,
    FIELD_ENUM,
    FIELD_STRING,
    FIELD_STACK
};

typedef uint64_t event_formula(const struct event *event);

struct event_field {
    uint8_t column;                 /* in a trace; 0 if it has none */
    uint8_t offset, size;           /* of the member, from event_fields_base() */
    uint8_t kind;                   /* enum field_kind */
    uint8_t largest;                /* the largest valid value of a flag or an enum */
    bool is_delta;                  /* it is stored as the difference from the last value of its column */
    const char *key;                /* NULL if lines leave it out */
    const char *const *value_names; /* of an enum */
    event_formula *condition;       /* if there is one and it gives 0, the field is null in a line */
    event_formula *compute;         /* gives the value of a field that is no member */
};

struct event_description {
    const char *name; /* NULL for a number that no type has */
    enum event_group group;
    unsigned field_count;
    const struct event_field *fields;
};

/* Indexed by enum event_type. */
extern const struct event_description event_descriptions[EVENT_TYPE_LIMIT];

static inline bool event_type_is_known(uint64_t type)
{
    return type < EVENT_TYPE_LIMIT && event_descriptions[type].name;
}

/* What the offsets of an event's fields count from. */
static inline const void *event_fields_base(const struct event *event)
{
    return event->type == EVENT_MEMORY ? (const void *)event->memory : event;
}

static inline uint64_t event_field_load(const struct event_field *field, const void *base)
{
    const void *member = (const char *)base + field->offset;
    if (field->size == sizeof(uint64_t))
        return *(const uint64_t *)member;
    return field->size == sizeof(uint32_t) ? *(const uint32_t *)member : *(const uint8_t *)member;
}

static inline void event_field_store(const struct event_field *field, void *base, uint64_t value)
{
    void *member = (char *)base + field->offset;
    if (field->size == sizeof(uint64_t))
        *(uint64_t *)member = value;
    else if (field->size == sizeof(uint32_t))
        *(uint32_t *)member = (uint32_t)value;
    else
        *(uint8_t *)member = (uint8_t)value;
}
