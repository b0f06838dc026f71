/* Writes Perfetto's packets one by one, and sends each name and stack once. All text is made printable. */
#pragma once

#include <stdio.h>

#include "base/interner.h"
#include "event/event.h"
#include "perfetto.pb-c.h"

struct perfetto_stream {
    FILE *out;
    const struct catalog *catalog;
    VECTOR(uint8_t) packed;
    struct interner event_names, argument_names, function_names, path_parts, modules, frames, stacks;
};

struct perfetto_argument {
    const char *name;
    const char *text; /* NULL for a number; an argument with empty text is left out */
    int64_t number;
};

enum {
    PERFETTO_MAX_ARGUMENTS = 12
};

struct perfetto_slice {
    uint64_t track, begin, end;
    const char *name;
    struct perfetto_argument arguments[PERFETTO_MAX_ARGUMENTS]; /* ended by one without a name */
};

void perfetto_stream_init(struct perfetto_stream *stream, FILE *out, const struct catalog *catalog);
void perfetto_stream_deinit(struct perfetto_stream *stream);

/* A track is declared before its first use. Declaring a process or a thread again renames it. */
void perfetto_declare_process(struct perfetto_stream *stream, uint64_t track, uint32_t pid, const char *name);
void perfetto_declare_thread(struct perfetto_stream *stream, uint64_t track, uint32_t pid, uint32_t tid,
                             const char *name);
/* `parent` may be 0. These names are heapstep's own, and are written as they are. */
void perfetto_declare_track(struct perfetto_stream *stream, uint64_t track, uint64_t parent,
                            const char *name);
void perfetto_declare_bytes(struct perfetto_stream *stream, uint64_t track, uint64_t parent,
                            const char *name);

/* Readers sort by time, so these may come in any order; but the slices of one track must nest. */
void perfetto_write_slice(struct perfetto_stream *stream, const struct perfetto_slice *slice);
void perfetto_write_counter(struct perfetto_stream *stream, uint64_t track, uint64_t time, uint64_t value);
void perfetto_write_sample(struct perfetto_stream *stream, const struct event *sample);
