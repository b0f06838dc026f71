/*
 * How large a trace is for each heap event, and the CPU time of reading it, of writing it and of summing it
 * up. The last two are what `record` does. They get the events as the decoder gives them, in small batches
 * that are in the cache, and at the pace of a busy ring.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/saturating.h"
#include "decode/output.h"
#include "summary/summary.h"
#include "trace/reader.h"
#include "trace/writer.h"

enum {
    EVENTS_PER_SECOND = 20000000,
    ROUNDS = 3
};

struct recording {
    struct consumer consumer;
    struct trace_reader *reader;
    VECTOR(struct event) events;
    uint64_t heap_events, written_size;
};

/* In nanoseconds of CPU time. */
struct cost {
    uint64_t own_thread, other_threads, longest_call;
};

static int keep_events(struct consumer *self, const struct event *events, size_t count)
{
    struct recording *recording = CONTAINER_OF(self, struct recording, consumer);
    for (const struct event *event = events; event < events + count; event++) {
        recording->heap_events += event->type == EVENT_ALLOC || event->type == EVENT_FREE;
        vector_push(&recording->events, *event);
        if (event->type == EVENT_MEMORY)
            vector_last(&recording->events)->memory = xmemdup(event->memory, sizeof(*event->memory));
    }
    return 0;
}

static void check(int result)
{
    if (result < 0)
        exit(error_report(1));
}

static void set_pace(struct recording *recording)
{
    double wanted = (double)recording->events.count / EVENTS_PER_SECOND * NS_PER_S,
           scale = MIN(wanted / (double)vector_last(&recording->events)->time, 1);
    vector_for_each(event, &recording->events)
        event->time = (uint64_t)((double)event->time * scale);
}

static uint64_t time_of_other_threads(void)
{
    uint64_t own = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    return clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - own;
}

static struct cost feed(const struct recording *recording, struct consumer *consumer)
{
    static struct event batch[OUTPUT_BATCH];
    struct cost cost = {0};
    uint64_t others = time_of_other_threads();
    check(consumer_start(consumer, trace_reader_info(recording->reader),
                         trace_reader_catalog(recording->reader)));
    for (size_t done = 0, count; (count = MIN(recording->events.count - done, OUTPUT_BATCH)); done += count) {
        memcpy(batch, recording->events.items + done, count * sizeof(*batch));
        uint64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        check(consumer_consume(consumer, batch, count));
        check(consumer_advance(consumer, batch[count - 1].time));
        uint64_t spent = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start;
        cost.own_thread += spent;
        cost.longest_call = MAX(cost.longest_call, spent);
    }
    cost.other_threads = saturating_subtract(time_of_other_threads(), others);
    return cost;
}

static struct cost record(struct recording *recording, bool writes, bool sums_up)
{
    GUARD(output_file_destroy) struct output_file *nowhere = output_file_open("/dev/null", OUTPUT_REPLACE);
    check(nowhere ? 0 : -EIO);
    GUARD(trace_writer_destroy) struct trace_writer *writer = trace_writer_create(nowhere);
    GUARD(summary_destroy) struct summary *summary = summary_create(NULL);
    AUTO(tee_deinit) struct tee tee;
    tee_init(&tee);
    if (writes)
        tee_add(&tee, trace_writer_consumer(writer));
    if (sums_up)
        tee_add(&tee, summary_consumer(summary));
    struct cost cost = feed(recording, &tee.consumer);
    check(trace_writer_finish(writer));
    recording->written_size = MAX(recording->written_size, trace_writer_size(writer));
    return cost;
}

static struct cost read_trace(const struct recording *recording)
{
    uint64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    check(trace_reader_replay(recording->reader, &(struct consumer){0}));
    return (struct cost){clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start};
}

static void keep_least(struct cost *least, struct cost cost)
{
    if (!least->own_thread || cost.own_thread < least->own_thread)
        *least = cost;
}

static void print_cost(const char *name, struct cost cost, size_t events)
{
    printf("%-10s %5.1f ns an event", name, (double)cost.own_thread / (double)events);
    if (cost.longest_call)
        printf(", and %.1f on other threads; the longest call took %.2f ms",
               (double)cost.other_threads / (double)events, (double)cost.longest_call / NS_PER_MS);
    putchar('\n');
}

int main(int argc, char **argv)
{
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open(argv[argc - 1]);
    static struct recording recording = {.consumer = {.consume = keep_events}};
    recording.reader = reader;
    check(reader ? trace_reader_replay(reader, &recording.consumer) : -EIO);
    set_pace(&recording);
    struct cost reading = {0}, writing = {0}, summing = {0}, both = {0};
    for (int round = 0; round < ROUNDS; round++) {
        keep_least(&reading, read_trace(&recording));
        keep_least(&writing, record(&recording, true, false));
        keep_least(&summing, record(&recording, false, true));
        keep_least(&both, record(&recording, true, true));
    }
    size_t events = recording.events.count;
    printf("%zu events, %" PRIu64 " of the heap; the whole file is %.2f bytes for each of those\n", events,
           recording.heap_events,
           (double)lseek(trace_reader_fd(reader), 0, SEEK_END) / (double)recording.heap_events);
    printf("Written again at %d million events a second, it is %.3f bytes for each event\n",
           EVENTS_PER_SECOND / 1000000, (double)recording.written_size / (double)events);
    print_cost("reading", reading, events);
    print_cost("writing", writing, events);
    print_cost("summing up", summing, events);
    print_cost("both", both, events);
    return 0;
}
