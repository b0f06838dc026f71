/* The twelve fields of a memory reading, by name, in PAPI's order. */
#pragma once

#include <stddef.h>

#include "event/event.h"

#define MEMORY_FIELD(name)                                                                                   \
    {                                                                                                        \
#name, offsetof(struct memory_reading, name)                                                         \
    }

static const struct memory_field {
    const char *name;
    size_t offset;
} memory_fields[] = {
    MEMORY_FIELD(peak),   MEMORY_FIELD(size),  MEMORY_FIELD(resident), MEMORY_FIELD(high_water_mark),
    MEMORY_FIELD(shared), MEMORY_FIELD(text),  MEMORY_FIELD(library),  MEMORY_FIELD(heap),
    MEMORY_FIELD(locked), MEMORY_FIELD(stack), MEMORY_FIELD(pagesize), MEMORY_FIELD(pte),
};

static inline uint64_t memory_field_of(const struct memory_reading *reading, const struct memory_field *field)
{
    return *(const uint64_t *)((const char *)reading + field->offset);
}
