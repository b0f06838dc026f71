/* Where capture's events leave: in batches, in time order, with what user space itself saw merged in. */
#pragma once

#include "base/table.h"
#include "event/consumer.h"

/* An event that waits for the records before it. */
struct note {
    struct event event;
    struct memory_reading memory;
    uint32_t slot, serial; /* if `serial` is not 0, it is dropped unless that process is running */
};

enum {
    OUTPUT_BATCH = 512
};

struct output {
    struct consumer *consumer;
    struct catalog *catalog;
    int64_t clock_offset; /* of our time namespace, which BPF's clock is not in */
    uint64_t start, latest;
    int error; /* the consumer's first; it gets nothing after that */
    char *error_message;
    VECTOR(struct note) notes;
    size_t next_note;
    struct table warned;
    size_t batch_count;
    struct event batch[OUTPUT_BATCH];
};

void output_init(struct output *output, struct catalog *catalog, struct consumer *consumer);
void output_deinit(struct output *output);

/* By BPF's clock, as are all the times below. */
uint64_t output_now(const struct output *output);
void output_flush(struct output *output);
/* Flushes, tells the consumer how far time has come, and returns its error if it has ever failed. */
int output_advance(struct output *output, uint64_t time);

/* The event is zeroed but for these fields, and must be filled in before the next call. */
static inline struct event *output_emit(struct output *output, uint64_t time, enum event_type type,
                                        uint32_t pid, uint32_t tid)
{
    if (output->batch_count == OUTPUT_BATCH)
        output_flush(output);
    output->latest = MAX(output->latest, time);
    struct event *event = &output->batch[output->batch_count++];
    *event = (struct event){.time = output->latest - output->start, .pid = pid, .tid = tid, .type = type};
    return event;
}

void output_emit_memory(struct output *output, uint64_t time, uint32_t pid,
                        const struct memory_reading *memory);

/* For something that happens now. The note is valid until the next one. */
struct note *output_note(struct output *output, enum event_type type, uint32_t pid);
/* Takes the next note that is due at `time`, or returns NULL. */
const struct note *output_due_note(struct output *output, uint64_t time);

enum warning_scope {
    WARN_ONLY = 0,
    WARN_HEAP = 1 << 0,
    WARN_STEPS = 1 << 1
};

/* Stores a warning in the trace, once. `scope` tells which figures it makes incomplete. */
PRINTF_LIKE(3) void output_warn(struct output *output, unsigned scope, const char *format, ...);
