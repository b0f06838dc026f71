/* Turns events into the columns of an Events message, and back. Predictions carry on from chunk to chunk. */
#pragma once

#include "event/event.h"
#include "trace/scratch.h"

struct chunk_encoder;

struct chunk_encoder *chunk_encoder_create(void);
void chunk_encoder_destroy(struct chunk_encoder *encoder);
uint32_t chunk_encoder_count(const struct chunk_encoder *encoder);
/* They must fit within TRACE_MAX_CHUNK_EVENTS. */
int chunk_encoder_add(struct chunk_encoder *encoder, const struct event *events, size_t count);
/* Empties the encoder. The message lies wholly in the scratch, and its blocks are not yet compressed. */
Heapstep__Trace__Events *chunk_encoder_take(struct chunk_encoder *encoder, struct scratch *scratch);

enum {
    CHUNK_BATCH = 256
};

struct event_batch {
    struct event events[CHUNK_BATCH];
    struct memory_reading readings[CHUNK_BATCH];
    size_t count;
};

/* Counts of the events that were skipped because only a later version knows their type or a value. */
struct skipped_events {
    uint64_t unknown_types, unknown_values;
};

struct chunk_decoder;

struct chunk_decoder *chunk_decoder_create(void);
void chunk_decoder_destroy(struct chunk_decoder *decoder);
DEFINE_GUARD(struct chunk_decoder *, chunk_decoder_destroy)

/* Ids must be below `known`. The message and the scratch must last until the chunk is used up. */
int chunk_decoder_load(struct chunk_decoder *decoder, const Heapstep__Trace__Events *chunk,
                       struct catalog_counts known, struct scratch *scratch, size_t expansion_limit);
/* Returns 1 while the chunk has more. After a failure too, the batch holds the good events before it. */
int chunk_decoder_next(struct chunk_decoder *decoder, struct event_batch *batch);
struct skipped_events chunk_decoder_skipped(const struct chunk_decoder *decoder);
