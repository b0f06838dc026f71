#include "memory_trace.h"

#include <sys/mman.h>

#include "unit.h"

int memory_file_create(char **path)
{
    int fd = memfd_create("test", MFD_CLOEXEC);
    assert_true(fd >= 0);
    if (path)
        *path = xasprintf("/proc/self/fd/%d", fd);
    return fd;
}

uint8_t *memory_file_contents(int fd, size_t *size)
{
    *size = (size_t)lseek(fd, 0, SEEK_END);
    uint8_t *bytes = xcalloc(*size + 1, 1);
    assert_int_equal(pread(fd, bytes, *size, 0), *size);
    return bytes;
}

struct memory_trace memory_trace_start(const struct trace_info *info, const struct catalog *catalog)
{
    AUTO_FREE char *path = NULL;
    struct memory_trace trace = {.fd = memory_file_create(&path)};
    trace.output = output_file_open(path, OUTPUT_KEEP_OLD);
    assert_non_null(trace.output);
    trace.writer = trace_writer_create(trace.output);
    trace.consumer = trace_writer_consumer(trace.writer);
    assert_int_equal(consumer_start(trace.consumer, info, catalog), 0);
    return trace;
}

void memory_trace_free(struct memory_trace *trace)
{
    trace_writer_destroy(trace->writer);
    output_file_destroy(trace->output);
    close(trace->fd);
}

static int collect(struct consumer *self, const struct event *events, size_t count)
{
    struct collector *collector = CONTAINER_OF(self, struct collector, consumer);
    for (size_t i = 0; i < count; i++) {
        struct event *copy = memcpy(vector_add(&collector->events), &events[i], sizeof(*copy));
        if (copy->type == EVENT_MEMORY)
            copy->memory = xmemdup(copy->memory, sizeof(*copy->memory));
    }
    return 0;
}

void collector_init(struct collector *collector)
{
    *collector = (struct collector){.consumer = {.consume = collect}};
}

void collector_free(struct collector *collector)
{
    vector_for_each(event, &collector->events)
        if (event->type == EVENT_MEMORY)
            free((void *)event->memory);
    vector_free(&collector->events);
}
