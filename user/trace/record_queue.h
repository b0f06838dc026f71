/*
 * Compresses a trace's records and writes them, in order. A thread of its own can do that, so that a disk
 * which pauses does not keep the caller from reading its rings. Private to this folder.
 */
#pragma once

#include "base/output_file.h"
#include "trace/scratch.h"

struct new_record {
    Heapstep__Trace__Record message; /* its blocks are not yet compressed */
    struct scratch scratch;          /* holds what the message refers to */
    uint64_t complete_until;         /* with this record, the file has every event before that time; or 0 */
};

/* What is known to be in the file. */
struct written_records {
    uint64_t size, complete_until;
};

struct record_queue;

/* Borrows the output. */
struct record_queue *record_queue_create(struct output_file *output);
/* Waits for the records that were submitted. */
void record_queue_destroy(struct record_queue *queue);

/*
 * Takes the record's scratch. It returns at once, unless too many records are waiting. No record is written
 * after one that has failed, and the functions here return that failure from when they learn of it.
 */
int record_queue_submit(struct record_queue *queue, struct new_record *record);
/* The same, but the record is in the file when it returns. A NULL record just waits for the others. */
int record_queue_write(struct record_queue *queue, struct new_record *record);
/* Learns what the thread has done, without waiting. */
int record_queue_poll(struct record_queue *queue);
struct written_records record_queue_written(const struct record_queue *queue);
