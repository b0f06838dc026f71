#include "trace/writer.h"

#include "base/clock.h"
#include "trace/chunk.h"
#include "trace/format.h"
#include "trace/record_queue.h"
#include "trace/rows.h"

/* Events must reach the file within a second. Calls of `advance` lag behind the clock, so we aim for half. */
#define FLUSH_PERIOD_NS (500 * NS_PER_MS)

struct trace_writer {
    struct consumer consumer;
    struct output_file *output;
    const struct catalog *catalog;
    struct chunk_encoder *encoder;
    struct rows_progress stored;
    struct record_queue *queue;
    uint64_t flushed_at;
    bool has_ended;
    int failure;
    char *failure_message;
};

/* record_queue_write() or record_queue_submit(). */
typedef int record_sender(struct record_queue *queue, struct new_record *record);

static int send_rows(struct trace_writer *writer, record_sender *send)
{
    while (rows_pending(writer->catalog, &writer->stored)) {
        AUTO(scratch_free) struct scratch scratch = {0};
        Heapstep__Trace__Rows *rows;
        if (rows_take(writer->catalog, &writer->stored, &scratch, &rows) < 0)
            return fail(-EFBIG, "cannot write %s: %s", output_file_name(writer->output), error_message());
        struct new_record record = {HEAPSTEP__TRACE__RECORD__INIT};
        record.message.rows = scratch_block(&record.scratch, heapstep__trace__rows__get_packed_size(rows));
        heapstep__trace__rows__pack(rows, record.message.rows->data.data);
        TRY(send(writer->queue, &record));
    }
    return 0;
}

/* No event older than `time` is still to come. */
static int send_events(struct trace_writer *writer, record_sender *send, uint64_t time)
{
    TRY(send_rows(writer, send));
    if (!chunk_encoder_count(writer->encoder))
        return 0;
    struct new_record record = {HEAPSTEP__TRACE__RECORD__INIT, .complete_until = time};
    record.message.events = chunk_encoder_take(writer->encoder, &record.scratch);
    return send(writer->queue, &record);
}

static int flush(struct trace_writer *writer)
{
    TRY(record_queue_write(writer->queue, NULL));
    return send_events(writer, record_queue_write, 0);
}

static int write_header(struct trace_writer *writer)
{
    Heapstep__Trace__Header header = HEAPSTEP__TRACE__HEADER__INIT;
    header.magic = TRACE_MAGIC;
    header.version = TRACE_VERSION;
    struct new_record record = {HEAPSTEP__TRACE__RECORD__INIT};
    record.message.header = &header;
    return record_queue_write(writer->queue, &record);
}

static int write_beginning(struct trace_writer *writer, const struct trace_info *info)
{
    TRY(write_header(writer));
    TRY(send_rows(writer, record_queue_write));
    Heapstep__Trace__Info stored = HEAPSTEP__TRACE__INFO__INIT;
#define STORE(member) stored.member = info->member;
    TRACE_INFO_MEMBERS(STORE)
#undef STORE
    struct new_record record = {HEAPSTEP__TRACE__RECORD__INIT};
    record.message.info = &stored;
    return record_queue_write(writer->queue, &record);
}

static int add_events(struct trace_writer *writer, const struct event *events, size_t count)
{
    for (size_t done = 0, part; done < count; done += part) {
        if (chunk_encoder_count(writer->encoder) == TRACE_MAX_CHUNK_EVENTS)
            TRY(send_events(writer, record_queue_submit, events[done].time));
        part = MIN(count - done, TRACE_MAX_CHUNK_EVENTS - chunk_encoder_count(writer->encoder));
        TRY(chunk_encoder_add(writer->encoder, events + done, part));
        writer->has_ended |= events[done + part - 1].type == EVENT_END;
    }
    return 0;
}

/* While events come fast, full records keep the file up to date, and this never has to wait for a write. */
static int flush_if_due(struct trace_writer *writer, uint64_t time)
{
    TRY(record_queue_poll(writer->queue));
    if (time < MAX(writer->flushed_at, record_queue_written(writer->queue).complete_until) + FLUSH_PERIOD_NS)
        return 0;
    writer->flushed_at = time;
    return flush(writer);
}

/* What follows a lost record could not be decoded, so the first failure is final. */
static int keep_failure(struct trace_writer *writer, int result)
{
    if (result < 0 && !writer->failure) {
        writer->failure = result;
        writer->failure_message = xstrdup(error_message());
    }
    return writer->failure ? fail(writer->failure, "%s", writer->failure_message) : 0;
}

static int start(struct consumer *self, const struct trace_info *info, const struct catalog *catalog)
{
    struct trace_writer *writer = CONTAINER_OF(self, struct trace_writer, consumer);
    writer->catalog = catalog;
    return keep_failure(writer, write_beginning(writer, info));
}

static int consume(struct consumer *self, const struct event *events, size_t count)
{
    struct trace_writer *writer = CONTAINER_OF(self, struct trace_writer, consumer);
    return keep_failure(writer, writer->failure ? 0 : add_events(writer, events, count));
}

static int advance(struct consumer *self, uint64_t time)
{
    struct trace_writer *writer = CONTAINER_OF(self, struct trace_writer, consumer);
    /* Only trace_writer_finish() writes EVENT_END, after the last names, so a file with it is whole. */
    return keep_failure(writer, writer->failure || writer->has_ended ? 0 : flush_if_due(writer, time));
}

struct trace_writer *trace_writer_create(struct output_file *output)
{
    struct trace_writer *writer = NEW(struct trace_writer);
    writer->consumer = (struct consumer){.start = start, .consume = consume, .advance = advance};
    writer->output = output;
    writer->encoder = chunk_encoder_create();
    writer->queue = record_queue_create(output);
    writer->stored = ROWS_AT_START;
    return writer;
}

void trace_writer_destroy(struct trace_writer *writer)
{
    if (!writer)
        return;
    chunk_encoder_destroy(writer->encoder);
    record_queue_destroy(writer->queue);
    free(writer->failure_message);
    free(writer);
}

struct consumer *trace_writer_consumer(struct trace_writer *writer)
{
    return &writer->consumer;
}

int trace_writer_finish(struct trace_writer *writer)
{
    return keep_failure(writer, writer->failure || !writer->catalog ? 0 : flush(writer));
}

uint64_t trace_writer_size(const struct trace_writer *writer)
{
    return record_queue_written(writer->queue).size;
}
