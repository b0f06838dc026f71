/*
 * Turns records into events. It lives in trace time: its tables show each process as it was at the record in
 * hand, whatever has become of it since. It makes no system calls, so a list of records is enough to test it.
 */
#pragma once

#include "decode/lookup.h"
#include "decode/sideband.h"
#include "event/consumer.h"

struct decoder;

/* All four must outlive it. */
struct decoder *decoder_create(struct catalog *catalog, struct consumer *consumer, struct sideband *sideband,
                               struct code_lookup *lookup);
void decoder_destroy(struct decoder *decoder);

/* Starts the consumer. Events count their time from `time`. `info` must outlive the decoder. */
int decoder_start(struct decoder *decoder, const struct trace_info *info, uint64_t time);
/* Records must come in time order. The side-band items that are due by then take effect first. */
void decoder_add_record(struct decoder *decoder, const struct record *record);
/* No record older than `time` is still to come. Returns the consumer's error if it has ever failed. */
int decoder_advance(struct decoder *decoder, uint64_t time);
/* Delivers every side-band item that is left, and then EVENT_END. */
int decoder_finish(struct decoder *decoder, uint64_t time, enum end_reason reason);

/* Appends the process's blocks that have been reported and not freed, if its hooks may sample. */
void decoder_list_blocks(const struct decoder *decoder, uint32_t slot, block_keys *blocks);
