#include "trace/record_queue.h"

#include "base/worker.h"
#include "trace/format.h"
#include "trace/tfrecord.h"

enum {
    /* A full record of heap events takes about 400 KB. These last for 25 to 50 ms at the highest rates. */
    MAX_WAITING = 32
};

struct record_queue {
    struct worker *worker;
    struct written_records written;
    int failure;
    char *failure_message;
    /* These belong to the worker while it has jobs. */
    struct output_file *output;
    struct scratch scratch;
    uint64_t record_count;
};

struct record_job {
    struct job job;
    struct record_queue *queue;
    struct new_record record;
    size_t size;
    int result;
    char *failure_message;
};

struct record_queue *record_queue_create(struct output_file *output)
{
    struct record_queue *queue = NEW(struct record_queue);
    queue->worker = worker_create("trace writer", 1);
    queue->output = output;
    return queue;
}

void record_queue_destroy(struct record_queue *queue)
{
    if (!queue)
        return;
    worker_destroy(queue->worker);
    scratch_free(&queue->scratch);
    free(queue->failure_message);
    free(queue);
}

static void compress_blocks(Heapstep__Trace__Record *record, struct scratch *scratch)
{
    if (record->rows)
        record->rows = scratch_compress(scratch, record->rows->data);
    for (size_t i = 0; record->events && i < record->events->n_columns; i++) {
        Heapstep__Trace__Column *column = record->events->columns[i];
        for (size_t plane = 0; plane < column->n_planes; plane++)
            column->planes[plane] = scratch_compress(scratch, column->planes[plane]->data);
    }
}

/* Returns the record's size. */
static size_t pad_to_limits(Heapstep__Trace__Record *record, struct scratch *scratch)
{
    size_t size = heapstep__trace__record__get_packed_size(record);
    size_t least = MAX(howmany(scratch->expanded_bytes, TRACE_MAX_EXPANSION),
                       record->events ? howmany(record->events->count, TRACE_MAX_EVENTS_PER_BYTE) : 0);
    if (size >= least)
        return size;
    record->padding.len = least - size;
    record->padding.data = memset(scratch_array(scratch, least - size, 1), 0, least - size);
    return heapstep__trace__record__get_packed_size(record);
}

/* The output refuses every write after one that has failed. */
static void run_job(struct job *self)
{
    struct record_job *job = CONTAINER_OF(self, struct record_job, job);
    struct record_queue *queue = job->queue;
    Heapstep__Trace__Record *record = &job->record.message;
    record->number = queue->record_count++;
    compress_blocks(record, &queue->scratch);
    size_t size = pad_to_limits(record, &queue->scratch);
    uint8_t *frame = scratch_array(&queue->scratch, size + TFRECORD_OVERHEAD, 1);
    heapstep__trace__record__pack(record, frame + TFRECORD_HEAD);
    job->size = tfrecord_seal(frame, size);
    job->result = output_file_write(queue->output, frame, job->size);
    if (job->result < 0)
        job->failure_message = xstrdup(error_message());
    scratch_reset(&queue->scratch);
}

static void finish_job(struct job *self)
{
    struct record_job *job = CONTAINER_OF(self, struct record_job, job);
    struct record_queue *queue = job->queue;
    if (job->result >= 0) {
        queue->written.size += job->size;
        queue->written.complete_until = MAX(queue->written.complete_until, job->record.complete_until);
    } else if (!queue->failure) {
        queue->failure = job->result;
        queue->failure_message = TAKE(job->failure_message);
    }
    scratch_free(&job->record.scratch);
    free(job->failure_message);
    free(job);
}

static struct job *job_for(struct record_queue *queue, struct new_record *record)
{
    struct record_job *job = NEW(struct record_job);
    *job = (struct record_job){{run_job, finish_job}, queue, *record};
    record->scratch = (struct scratch){0};
    return &job->job;
}

static int failure_of(const struct record_queue *queue)
{
    return queue->failure ? fail(queue->failure, "%s", queue->failure_message) : 0;
}

int record_queue_submit(struct record_queue *queue, struct new_record *record)
{
    worker_submit(queue->worker, job_for(queue, record));
    worker_wait(queue->worker, MAX_WAITING);
    return failure_of(queue);
}

int record_queue_write(struct record_queue *queue, struct new_record *record)
{
    worker_wait(queue->worker, 0);
    if (record) {
        struct job *job = job_for(queue, record);
        run_job(job);
        finish_job(job);
    }
    return failure_of(queue);
}

int record_queue_poll(struct record_queue *queue)
{
    worker_collect(queue->worker);
    return failure_of(queue);
}

struct written_records record_queue_written(const struct record_queue *queue)
{
    return queue->written;
}
