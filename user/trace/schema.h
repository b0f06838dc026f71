/* Which fields each type of event stores, and in which columns. */
#pragma once

#include "event/event.h"
#include "trace/format.h"

/* Columns of type 0 are shared by all events. */
enum {
    COLUMN_TAG = 0, /* twice the type, plus 1 if the thread is not that of the event before */
    COLUMN_PID = 1,
    COLUMN_TID = 2
};

/* Field 0 of every other type. */
enum {
    COLUMN_TIME = 0
};

enum field_kind {
    FIELD_NUMBER,
    FIELD_DELTA, /* stored as the difference from the last of its column */
    FIELD_ENUM,  /* or a flag */
    FIELD_STRING,
    FIELD_STACK,
};

struct field {
    uint8_t number, offset, size; /* the offset is into the memory reading for EVENT_MEMORY */
    uint8_t kind;
    uint8_t largest; /* FIELD_ENUM */
};

/* Ended by a field numbered 0. NULL for a type that this version does not know. */
extern const struct field *const schema_fields[TRACE_MAX_TYPES];
