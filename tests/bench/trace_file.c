/* How large a trace is for each heap event, and how much CPU time reading and writing it take. */
#include <inttypes.h>

#include "base/clock.h"
#include "trace/reader.h"
#include "trace/writer.h"

struct counter {
    struct consumer consumer;
    uint64_t events, heap_events;
};

static int count_events(struct consumer *self, const struct event *events, size_t count)
{
    struct counter *counter = CONTAINER_OF(self, struct counter, consumer);
    counter->events += count;
    for (size_t i = 0; i < count; i++)
        counter->heap_events += events[i].type == EVENT_ALLOC || events[i].type == EVENT_FREE;
    return 0;
}

static double seconds_to_replay(struct trace_reader *reader, struct consumer *consumer)
{
    uint64_t start = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    if (trace_reader_replay(reader, consumer) < 0)
        exit(error_report(1));
    return (double)(clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - start) / NS_PER_S;
}

int main(int argc, char **argv)
{
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open(argv[argc - 1]);
    GUARD(output_file_destroy) struct output_file *nowhere = output_file_open("/dev/null", OUTPUT_REPLACE);
    if (!reader || !nowhere)
        return error_report(1);
    GUARD(trace_writer_destroy) struct trace_writer *writer = trace_writer_create(nowhere);
    struct counter counter = {.consumer = {.consume = count_events}};
    double reading = seconds_to_replay(reader, &counter.consumer);
    double writing = seconds_to_replay(reader, trace_writer_consumer(writer)) - reading;
    double size = (double)lseek(trace_reader_fd(reader), 0, SEEK_END),
           millions = (double)counter.events / 1e6;
    printf("%" PRIu64 " events, %" PRIu64 " of the heap; the whole file is %.2f bytes for each of those\n",
           counter.events, counter.heap_events, size / (double)counter.heap_events);
    printf("million events a second: read %.0f, written %.0f\n", millions / reading, millions / writing);
    return 0;
}
