/* Reads the input as a trace, checks what the reader promises its consumers, and exports it. */
#include <sys/mman.h>

#include "base/table.h"
#include "export/export.h"
#include "fuzz.h"
#include "trace/tfrecord.h"

struct checker {
    struct consumer consumer;
    const struct trace_reader *reader;
    uint64_t time, digest;
    enum event_type last_type;
};

static int check_events(struct consumer *self, const struct event *events, size_t count)
{
    struct checker *checker = CONTAINER_OF(self, struct checker, consumer);
    const struct catalog *catalog = trace_reader_catalog(checker->reader);
    for (const struct event *event = events; event < events + count; event++) {
        FUZZ_CHECK(event->type >= EVENT_ALLOC && checker->last_type != EVENT_END);
        FUZZ_CHECK(event->time >= checker->time);
        FUZZ_CHECK(event->time <= INT64_MAX - trace_reader_info(checker->reader)->start_epoch_ns);
        if (event->type == EVENT_ALLOC) {
            FUZZ_CHECK(event->heap.stack < catalog_counts(catalog).stacks);
            for (struct frame_cursor frame = {0}; catalog_next_frame(catalog, event->heap.stack, &frame);)
                FUZZ_CHECK(frame.function[0]);
        }
        checker->time = event->time;
        checker->last_type = event->type;
        checker->digest = hash_mix(checker->digest + event->time + event->type);
    }
    return 0;
}

static uint64_t replay(struct trace_reader *reader)
{
    struct checker checker = {.consumer = {.consume = check_events}, .reader = reader};
    FUZZ_CHECK(trace_reader_replay(reader, &checker.consumer) == 0);
    FUZZ_CHECK(checker.last_type == (trace_reader_damage(reader) ? EVENT_WARNING : EVENT_END));
    return checker.digest;
}

/* Otherwise hardly any changed input would get past its checksums. */
static void mend_checksums(uint8_t *bytes, size_t size)
{
    for (uint64_t length; size >= TFRECORD_OVERHEAD;) {
        tfrecord_read_head(bytes, &length);
        size_t whole = tfrecord_seal(bytes, MIN(length, size - TFRECORD_OVERHEAD));
        bytes += whole;
        size -= whole;
    }
}

static void export_somehow(struct trace_reader *reader, uint64_t choice)
{
    size_t count = (size_t)(__stop_registry_exports - __start_registry_exports);
    FUZZ_CHECK(count > 0);
    AUTO(export_list_free) struct export_list list = {0};
    export_list_add(&list, __start_registry_exports[choice % count], "/dev/null");
    FUZZ_CHECK(export_list_open(&list, NULL) == 0);
    int result = export_list_write(&list, reader, NULL);
    FUZZ_CHECK(result == 0 || result == -ENODATA /* the trace did not measure what the format shows */);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE uint8_t *bytes = xmemdup(data, size);
    mend_checksums(bytes, size);
    AUTO_CLOSE int fd = memfd_create("trace", 0);
    FUZZ_CHECK(write(fd, bytes, size) == (ssize_t)size);
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open_fd(fd, "the input");
    if (!reader)
        return 0;
    uint64_t digest = replay(reader);
    FUZZ_CHECK(digest % 7 || replay(reader) == digest);
    export_somehow(reader, digest);
    return 0;
}
