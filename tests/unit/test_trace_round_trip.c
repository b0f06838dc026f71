/*
 * Random traces from fixed seeds. The fields of each type are spelt out here, not taken from the table of
 * events, so that a field which the table loses is noticed.
 */
#include <signal.h>
#include <sys/resource.h>

#include "base/clock.h"
#include "base/table.h"
#include "memory_trace.h"
#include "trace/format.h"
#include "unit.h"

struct sample {
    uint64_t random, time;
    uint64_t addresses[256];
    struct catalog *catalog;
    struct trace_info info;
    struct collector written;
    struct memory_trace trace;
};

static uint64_t below(struct sample *sample, uint64_t limit)
{
    return hash_mix(++sample->random) % limit;
}

/* Of any width, and often at an edge. */
static uint64_t number(struct sample *sample)
{
    static const uint64_t edges[] = {0, 1, 127, 128, 16383, 16384, INT64_MAX, UINT64_C(1) << 63, UINT64_MAX};
    if (below(sample, 4) == 0)
        return edges[below(sample, ARRAY_SIZE(edges))];
    uint64_t shift = below(sample, 64);
    return hash_mix(++sample->random) >> shift;
}

static string_id string(struct sample *sample)
{
    char text[6] = {0};
    for (uint64_t length = below(sample, 30) ? 1 : 5; length--;)
        text[length] = (char)below(sample, 256);
    return catalog_add_string(sample->catalog, text);
}

static stack_id stack(struct sample *sample)
{
    if (below(sample, 50))
        return (stack_id)below(sample, catalog_counts(sample->catalog).stacks);
    location_id locations[8];
    for (size_t i = 0; i < ARRAY_SIZE(locations); i++) {
        module_id module =
            catalog_add_module(sample->catalog, (struct module){string(sample), string(sample)});
        locations[i] = catalog_add_location(sample->catalog, module, number(sample));
    }
    return catalog_add_stack(sample->catalog, (struct stack){locations, below(sample, 9), below(sample, 2)});
}

static void name_a_location(struct sample *sample)
{
    struct frame frames[3];
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
        frames[i] = (struct frame){string(sample), string(sample), (uint32_t)number(sample)};
    location_id location = (location_id)below(sample, catalog_counts(sample->catalog).locations);
    catalog_add_naming(sample->catalog, (struct naming){location, below(sample, 4), frames});
}

/* Addresses come again, so that every path through the heap model is taken. */
static void fill_heap(struct sample *sample, struct event *event)
{
    uint64_t *address =
        &sample->addresses[below(sample, below(sample, 2) ? 8 : ARRAY_SIZE(sample->addresses))];
    if (below(sample, 8) == 0)
        *address = number(sample);
    event->heap.address = event->type == EVENT_ALLOC_FAILED ? 0 : *address;
    if (event->type == EVENT_FREE)
        return;
    event->heap.size = below(sample, 4) ? below(sample, 60) : number(sample);
    event->heap.stack = stack(sample);
    if (event->type == EVENT_ALLOC)
        event->heap.weight = below(sample, 4) ? event->heap.size : number(sample);
}

static void fill(struct sample *s, struct event *e, struct memory_reading *reading)
{
    switch (e->type) {
    case EVENT_ALLOC ... EVENT_ALLOC_FAILED:
        fill_heap(s, e);
        break;
    case EVENT_REGION:
        e->region.address = number(s), e->region.size = number(s), e->region.stack = stack(s);
        e->region.old_address = number(s), e->region.old_size = number(s);
        e->region.change = below(s, REGION_REMAP + 1), e->region.by_allocator = below(s, 2);
        break;
    case EVENT_STEP_BEGIN ... EVENT_STEP_END:
        e->step.serial = number(s), e->step.page_faults = number(s), e->step.resident_kib = number(s);
        e->step.kind = string(s);
        if (e->type == EVENT_STEP_BEGIN)
            e->step.id = string(s), e->step.scope = below(s, 2), e->step.is_pipeline = below(s, 2);
        else
            e->step.ending = below(s, STEP_UNOPENED + 1);
        break;
    case EVENT_PLAN:
        e->plan.arena_bytes = number(s), e->plan.name = string(s), e->plan.bucket = string(s);
        break;
    case EVENT_SWITCH_OUT ... EVENT_SWITCH_IN:
        e->sched.cpu = number(s), e->sched.other_tid = number(s), e->sched.other_name = string(s);
        if (e->type == EVENT_SWITCH_OUT) {
            e->sched.stack = stack(s), e->sched.state = below(s, THREAD_BLOCKED + 1);
            e->sched.reason = below(s, WAIT_LOCK + 1);
        }
        e->sched.throttled = e->type == EVENT_SWITCH_IN && below(s, 2);
        break;
    case EVENT_SAMPLE:
        e->sample.stack = stack(s), e->sample.pipeline = string(s), e->sample.stage = string(s);
        e->sample.active_threads = number(s), e->sample.mode = below(s, CPU_PROBE + 1);
        break;
    case EVENT_FAULT:
        e->fault.address = number(s), e->fault.count = number(s), e->fault.stack = stack(s);
        break;
    case EVENT_PROCESS_START:
        e->process.name = string(s), e->process.parent_pid = number(s), e->process.was_running = below(s, 2);
        break;
    case EVENT_PROCESS_EXEC:
    case EVENT_ALLOCATOR:
        e->process.name = string(s);
        break;
    case EVENT_PROCESS_EXIT:
        e->process.status = number(s);
        break;
    case EVENT_THREAD_START:
        e->thread.name = string(s), e->thread.state = below(s, THREAD_BLOCKED + 1);
        break;
    case EVENT_THREAD_NAME:
        e->thread.name = string(s);
        break;
    case EVENT_MEMORY:
        for (size_t offset = 0; offset < sizeof(*reading); offset += sizeof(uint64_t))
            memcpy((char *)reading + offset, &(uint64_t){number(s)}, sizeof(uint64_t));
        e->memory = reading;
        break;
    case EVENT_STAGE ... EVENT_STAGE_MEMORY:
        e->stage.bytes = number(s), e->stage.allocations = number(s), e->stage.peak_bytes = number(s);
        e->stage.pipeline = string(s), e->stage.name = string(s);
        break;
    case EVENT_HEAP_MODE:
        e->heap_mode.interval = number(s), e->heap_mode.mode = below(s, HEAP_AUTO);
        e->heap_mode.over_budget = below(s, 2);
        break;
    case EVENT_LOSS:
        e->loss.count = number(s), e->loss.cause = below(s, LOSS_CAUSE_COUNT);
        break;
    case EVENT_GAP:
        e->interval.duration = number(s), e->interval.cause = below(s, GAP_NOT_PROBED + 1);
        break;
    case EVENT_PAUSE:
        e->interval.duration = number(s);
        break;
    case EVENT_COST:
        e->cost.probe_ns = number(s), e->cost.target_cpu_ns = number(s);
        e->cost.tracer_cpu_ns = number(s), e->cost.probe_hits = number(s);
        e->cost.machine_busy_ns = number(s), e->cost.machine_stolen_ns = number(s);
        break;
    case EVENT_WARNING:
        e->warning.text = string(s), e->warning.heap_incomplete = below(s, 2);
        e->warning.steps_incomplete = below(s, 2);
        break;
    case EVENT_END:
        e->end.reason = below(s, END_FAILURE + 1);
        break;
    case EVENT_THREAD_EXIT:
    case EVENT_SCHED_END:
    default: /* A type that is added to the table need not be added here; test_event_table.c covers all. */
        break;
    }
}

static int emit(struct sample *sample, enum event_type type)
{
    struct event event;
    struct memory_reading reading;
    memset(&event, 0, sizeof(event));
    event.type = type;
    event.time = sample->time += number(sample) % (1 << 24);
    event.pid = below(sample, 10) ? 100 : number(sample);
    event.tid = below(sample, 10) ? 100 + below(sample, 2) : number(sample);
    fill(sample, &event, &reading);
    consumer_consume(&sample->written.consumer, &event, 1);
    return consumer_consume(sample->trace.consumer, &event, 1);
}

static void sample_start(struct sample *sample, uint64_t seed)
{
    memset(sample, 0, sizeof(*sample));
    sample->random = seed << 40;
    sample->catalog = catalog_create();
    struct trace_info *info = &sample->info;
    info->start_epoch_ns = number(sample) >> 2, info->sample_period_ns = number(sample);
    info->fault_period = number(sample), info->sched_period = number(sample);
    info->page_size = number(sample), info->cpu_count = number(sample);
    info->heap_mode = below(sample, HEAP_AUTO + 1), info->launched = below(sample, 2);
    info->target = string(sample), info->host = string(sample);
    info->kernel = string(sample), info->tool_version = string(sample);
    collector_init(&sample->written);
    sample->trace = memory_trace_start(info, sample->catalog);
}

static int sample_continue(struct sample *sample, size_t count, uint64_t events_per_advance)
{
    while (count--) {
        enum event_type type = 1 + below(sample, below(sample, 2) ? EVENT_FREE : EVENT_SCHED_END);
        TRY(emit(sample, type == EVENT_END ? EVENT_ALLOC : type));
        if (below(sample, 40) == 0)
            name_a_location(sample);
        if (below(sample, events_per_advance) == 0)
            TRY(consumer_advance(sample->trace.consumer, sample->time += NS_PER_S));
    }
    return 0;
}

static void sample_make(struct sample *sample, uint64_t seed, size_t count, uint64_t events_per_advance)
{
    sample_start(sample, seed);
    assert_int_equal(sample_continue(sample, count, events_per_advance), 0);
    assert_int_equal(emit(sample, EVENT_END), 0);
    assert_int_equal(consumer_advance(sample->trace.consumer, sample->time + NS_PER_S), 0);
    name_a_location(sample);
    assert_int_equal(trace_writer_finish(sample->trace.writer), 0);
}

static void sample_free(struct sample *sample)
{
    memory_trace_free(&sample->trace);
    collector_free(&sample->written);
    catalog_destroy(sample->catalog);
}

static void assert_same_event(const struct event *read, const struct event *written)
{
    assert_memory_equal(read, written, offsetof(struct event, type) + sizeof(read->type));
    if (read->type == EVENT_MEMORY)
        assert_memory_equal(read->memory, written->memory, sizeof(*read->memory));
    else
        assert_memory_equal(&read->heap, &written->heap, sizeof(*read) - offsetof(struct event, heap));
}

static void assert_same_catalog(const struct catalog *read, const struct catalog *written)
{
    struct catalog_counts counts = catalog_counts(read), expected = catalog_counts(written);
    assert_memory_equal(&counts, &expected, sizeof(counts));
    for (uint32_t id = 0; id < counts.strings; id++)
        assert_string_equal(catalog_string(read, id), catalog_string(written, id));
    for (uint32_t id = 0; id < counts.modules; id++)
        assert_memory_equal(catalog_module(read, id), catalog_module(written, id), sizeof(struct module));
    for (uint32_t id = 0; id < counts.locations; id++) {
        assert_memory_equal(catalog_location(read, id), catalog_location(written, id),
                            sizeof(struct location));
        struct naming left = catalog_naming_of(read, id), right = catalog_naming_of(written, id);
        assert_int_equal(left.frame_count, right.frame_count);
        assert_memory_equal(left.frames, right.frames, left.frame_count * sizeof(struct frame));
    }
    for (uint32_t id = 0; id < counts.stacks; id++) {
        struct stack left = catalog_stack(read, id), right = catalog_stack(written, id);
        assert_true(left.depth == right.depth && left.truncated == right.truncated);
        assert_memory_equal(left.locations, right.locations, left.depth * sizeof(location_id));
    }
}

/* Returns how many of the sample's events the reader gives, having checked them and how the replay ends. */
static size_t replay_prefix(struct trace_reader *reader, const struct sample *sample)
{
    AUTO(collector_free) struct collector read;
    collector_init(&read);
    assert_int_equal(trace_reader_replay(reader, &read.consumer), 0);
    const char *damage = trace_reader_damage(reader);
    const struct event *last = vector_last(&read.events);
    assert_int_equal(last->type, damage ? EVENT_WARNING : EVENT_END);
    if (damage)
        assert_string_equal(catalog_string(trace_reader_catalog(reader), last->warning.text), damage);
    size_t count = read.events.count - (damage != NULL);
    assert_true(count <= sample->written.events.count);
    for (size_t i = 0; i < count; i++)
        assert_same_event(&read.events.items[i], &sample->written.events.items[i]);
    return count;
}

static size_t readable_events(const struct sample *sample, const char *damage)
{
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open_fd(sample->trace.fd, "t");
    if (!reader) {
        assert_true(strstr(error_message(), "t is not a heapstep trace") ||
                    strstr(error_message(), "t is damaged before"));
        return 0;
    }
    size_t count = replay_prefix(reader, sample);
    assert_non_null(strstr(trace_reader_damage(reader), damage));
    return count;
}

static void check_round_trip(uint64_t seed, size_t count, uint64_t events_per_advance)
{
    AUTO(sample_free) struct sample sample;
    sample_make(&sample, seed, count, events_per_advance);
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open_fd(sample.trace.fd, "t");
    assert_non_null(reader);
    assert_memory_equal(trace_reader_info(reader), &sample.info, sizeof(sample.info));
    if (seed % 2) {
        assert_int_equal(trace_reader_load_catalog(reader), 0);
        assert_same_catalog(trace_reader_catalog(reader), sample.catalog);
    }
    for (int pass = 0; pass < 2; pass++)
        assert_int_equal(replay_prefix(reader, &sample), count + 1);
    assert_same_catalog(trace_reader_catalog(reader), sample.catalog);
}

TEST(random_traces_come_back_unchanged)
{
    for (uint64_t seed = 0; seed < 20; seed++)
        check_round_trip(seed, seed * seed * 10, 300);
}

TEST(so_does_one_that_fills_several_records_between_flushes)
{
    check_round_trip(21, 140000, UINT64_MAX);
}

TEST(a_trace_cut_at_any_byte_gives_a_prefix_and_says_so)
{
    AUTO(sample_free) struct sample sample;
    sample_make(&sample, 1, 12, 3);
    size_t previous = sample.written.events.count, distinct = 0;
    for (off_t size = lseek(sample.trace.fd, 0, SEEK_END); size--;) {
        assert_int_equal(ftruncate(sample.trace.fd, size), 0);
        size_t count = readable_events(&sample, "is unfinished");
        assert_true(count <= previous);
        distinct += count < previous;
        previous = count;
    }
    assert_true(distinct >= 3);
}

TEST(a_change_to_any_byte_is_noticed)
{
    AUTO(sample_free) struct sample sample;
    sample_make(&sample, 2, 6, 3);
    size_t size;
    AUTO_FREE uint8_t *bytes = memory_file_contents(sample.trace.fd, &size);
    for (size_t i = 0; i < size; i++) {
        assert_int_equal(pwrite(sample.trace.fd, &(uint8_t){bytes[i] ^ 1 << i % 8}, 1, (off_t)i), 1);
        readable_events(&sample, "checksum");
        assert_int_equal(pwrite(sample.trace.fd, &bytes[i], 1, (off_t)i), 1);
    }
}

TEST(events_are_in_the_file_within_a_second_and_a_reader_ignores_later_growth)
{
    AUTO(sample_free) struct sample sample;
    sample_start(&sample, 3);
    assert_int_equal(sample_continue(&sample, 10, UINT64_MAX), 0);
    assert_int_equal(consumer_advance(sample.trace.consumer, 700 * NS_PER_MS), 0);
    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open_fd(sample.trace.fd, "t");
    assert_int_equal(sample_continue(&sample, 10, 1), 0);
    assert_int_equal(replay_prefix(reader, &sample), 10);
    assert_int_equal(readable_events(&sample, "is unfinished"), 20);
}

/* Returns the limit as it was. */
static struct rlimit limit_file_size(rlim_t bytes)
{
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max});
    return usual;
}

TEST(after_a_failed_write_the_writer_stays_failed_and_the_file_readable)
{
    AUTO(sample_free) struct sample sample;
    sample_start(&sample, 4);
    struct rlimit usual = limit_file_size(20000);
    int result = sample_continue(&sample, 10000, 20);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(result, -EFBIG);
    error_set("something else");
    assert_int_equal(trace_writer_finish(sample.trace.writer), -EFBIG);
    assert_non_null(strstr(error_message(), "File too large"));
    assert_true(readable_events(&sample, "is unfinished") > 50);
}

/* Fills that many records, and begins another. The events are a nanosecond apart. */
static int fill_records(struct sample *sample, size_t records)
{
    for (size_t i = 0; i <= records * TRACE_MAX_CHUNK_EVENTS; i++) {
        struct event event = {.time = ++sample->time, .type = EVENT_FREE, .heap = {hash_mix(i) % 4096}};
        TRY(consumer_consume(&sample->written.consumer, &event, 1));
        TRY(consumer_consume(sample->trace.consumer, &event, 1));
    }
    return 0;
}

TEST(records_that_wait_for_the_writing_thread_are_in_the_file_within_a_second_too)
{
    AUTO(sample_free) struct sample sample;
    sample_start(&sample, 5);
    assert_int_equal(fill_records(&sample, 3), 0);
    assert_int_equal(consumer_advance(sample.trace.consumer, sample.time + 700 * NS_PER_MS), 0);
    assert_int_equal(readable_events(&sample, "is unfinished"), 3 * TRACE_MAX_CHUNK_EVENTS + 1);
    assert_int_equal(trace_writer_size(sample.trace.writer), lseek(sample.trace.fd, 0, SEEK_END));
}

TEST(a_write_that_fails_on_the_writing_thread_is_reported_with_its_reason)
{
    AUTO(sample_free) struct sample sample;
    sample_start(&sample, 6);
    /* Each event has 12 random bits, so a record needs at least 96 KiB. */
    struct rlimit usual = limit_file_size(50000);
    fill_records(&sample, 2);
    error_set("something else");
    int result = trace_writer_finish(sample.trace.writer);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(result, -EFBIG);
    assert_non_null(strstr(error_message(), "File too large"));
    assert_int_equal(readable_events(&sample, "is unfinished"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_traces_come_back_unchanged),
        cmocka_unit_test(so_does_one_that_fills_several_records_between_flushes),
        cmocka_unit_test(a_trace_cut_at_any_byte_gives_a_prefix_and_says_so),
        cmocka_unit_test(a_change_to_any_byte_is_noticed),
        cmocka_unit_test(events_are_in_the_file_within_a_second_and_a_reader_ignores_later_growth),
        cmocka_unit_test(after_a_failed_write_the_writer_stays_failed_and_the_file_readable),
        cmocka_unit_test(records_that_wait_for_the_writing_thread_are_in_the_file_within_a_second_too),
        cmocka_unit_test(a_write_that_fails_on_the_writing_thread_is_reported_with_its_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
