/* A stream of tensorflow.AllocationRecord, in either of two framings. */
#include "export/allocation_records.h"

#include "base/clock.h"
#include "base/log.h"
#include "export/export.h"
#include "step_stats.pb-c.h"
#include "trace/tfrecord.h"

size_t allocation_record_pack(const struct trace_info *info, const struct block_fact *block, bool is_free,
                              uint8_t *bytes)
{
    Tensorflow__AllocationRecord record = TENSORFLOW__ALLOCATION_RECORD__INIT;
    record.alloc_micros = (int64_t)((info->start_epoch_ns + block->time) / NS_PER_US);
    record.alloc_bytes = (int64_t)(is_free ? -block->weight : block->weight);
    return tensorflow__allocation_record__pack(&record, bytes);
}

struct stream {
    struct observer observer;
    const struct trace_info *info;
    FILE *out;
    bool is_tfrecord;
};

static int put_record(struct observer *observer, const struct block_fact *block, bool is_free)
{
    const struct stream *stream = CONTAINER_OF(observer, struct stream, observer);
    uint8_t frame[TFRECORD_OVERHEAD + ALLOCATION_RECORD_MAX_BYTES], *payload = frame + TFRECORD_HEAD;
    size_t size = allocation_record_pack(stream->info, block, is_free, payload);
    if (stream->is_tfrecord) {
        fwrite_unlocked(frame, 1, tfrecord_seal(frame, size), stream->out);
    } else {
        payload[-1] = (uint8_t)size;
        fwrite_unlocked(payload - 1, 1, size + 1, stream->out);
    }
    return 0;
}

static int allocated(struct observer *observer, const struct block_fact *block)
{
    return put_record(observer, block, false);
}

static int freed(struct observer *observer, const struct block_fact *block)
{
    return put_record(observer, block, true);
}

static int write_records(struct export_source *source, FILE *out, bool is_tfrecord)
{
    struct stream stream = {{.allocated = allocated, .freed = freed}, source->info, out, is_tfrecord};
    TRY(export_replay(source, &stream.observer));
    if (!coverage_has_any_heap(source->results->quality.coverage))
        log_warning("The heap was not traced, so there are no allocation records. Record with --heap exact.");
    else if (!source->results->heap.sites.count && !filter_is_empty(source->filter))
        log_warning("No allocation matches the filter, so there are no allocation records.");
    return 0;
}

static int write_delimited(struct export_source *source, FILE *out)
{
    return write_records(source, out, false);
}

static int write_tfrecord(struct export_source *source, FILE *out)
{
    return write_records(source, out, true);
}

static const struct export_format allocation_records_format = {
    .name = "allocation-records",
    .order = 1,
    .summary = "tensorflow.AllocationRecord messages, each after its varint length",
    .is_binary = true,
    .write = write_delimited,
};
REGISTER(exports, allocation_records_format);

static const struct export_format tfrecord_format = {
    .name = "tfrecord",
    .order = 2,
    .summary = "The same records in TFRecord framing",
    .is_binary = true,
    .write = write_tfrecord,
};
REGISTER(exports, tfrecord_format);
