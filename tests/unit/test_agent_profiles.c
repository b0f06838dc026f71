#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "agent/delivery/requests.h"
#include "agent/delivery/spool.h"
#include "agent/metrics/metrics.h"
#include "agent/metrics/stats_private.h"
#include "agent/profiling/profiler.h"
#include "base/clock.h"
#include "unit.h"

enum {
    PID = 7
};

struct bench {
    struct catalog *catalog;
    struct stats *stats;
    struct profiler *profiler;
    struct trace_info info;
    struct rule rule;
    stack_id stack;
    uint64_t now;
};

static stack_id new_stack(struct catalog *catalog, uint64_t address)
{
    location_id location = catalog_add_location(catalog, 0, address);
    return catalog_add_stack(catalog, (struct stack){&location, 1});
}

static void feed(struct bench *bench, uint64_t time, enum event_type type, struct event event)
{
    event.time = time;
    event.type = type;
    event.pid = event.tid = type == EVENT_LOSS ? 0 : PID;
    assert_int_equal(consumer_consume(profiler_consumer(bench->profiler), &event, 1), 0);
}
#define FEED(time, type, ...) feed(bench, time, type, (struct event){__VA_ARGS__})

static void follow(struct bench *bench)
{
    struct labels labels = {0};
    labels_set(&labels, LABEL_SERVICE, "web");
    profiler_follow(bench->profiler, PID, &bench->rule, labels);
}

static int set_up(void **state)
{
    struct bench *bench = *state = NEW(struct bench);
    bench->catalog = catalog_create();
    bench->stats = stats_create();
    bench->profiler = profiler_create(bench->catalog, bench->stats);
    bench->info = (struct trace_info){.sched_period = 10, .fault_period = 4, .page_size = 4096};
    bench->rule.heap_interval = 4096;
    bench->rule.probes = probe_request_create();
    bench->rule.section.name = "web";
    bench->stack = new_stack(bench->catalog, 0x1000);
    consumer_start(profiler_consumer(bench->profiler), &bench->info, bench->catalog);
    follow(bench);
    FEED(0, EVENT_PROCESS_START);
    FEED(0, EVENT_THREAD_START);
    return 0;
}

static int tear_down(void **state)
{
    struct bench *bench = *state;
    profiler_destroy(bench->profiler);
    probe_request_destroy(bench->rule.probes);
    catalog_destroy(bench->catalog);
    stats_destroy(bench->stats);
    free(bench);
    return 0;
}

static uint64_t sum_of(const struct profile *profile, size_t value)
{
    double sum = 0;
    vector_for_each(sample, &profile->samples)
        sum += sample->values[value];
    return (uint64_t)sum;
}

/* Ends the interval, and returns one total of it. */
static uint64_t cut(struct bench *bench, uint64_t time, enum profile_kind kind, size_t value)
{
    consumer_advance(profiler_consumer(bench->profiler), time);
    AUTO(batch_deinit) struct batch batch = profiler_cut(bench->profiler);
    vector_for_each(profile, &batch.profiles)
        if (profile->kind == kind)
            return sum_of(profile, value);
    return 0;
}

static void sampled_waits_are_weighted_and_cut_at_intervals(void **state)
{
    struct bench *bench = *state;
    FEED(100, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack});
    assert_int_equal(cut(bench, 1000, PROFILE_OFF_CPU, 0), 900 * 10);
    FEED(1200, EVENT_WAKE);
    FEED(1250, EVENT_SWITCH_IN);
    FEED(1300, EVENT_SWITCH_OUT, .sched.state = THREAD_RUNNABLE);
    FEED(1330, EVENT_SWITCH_IN);
    assert_int_equal(cut(bench, 2000, PROFILE_OFF_CPU, 0), 200 * 10);
    const struct time_histogram *delays = &bench->stats->services.items[0]->run_queue_delays.recent;
    assert_int_equal(delays->counts[0], 2 * 10);
    assert_int_equal((uint64_t)delays->sum_ns, (50 + 30) * 10);

    FEED(2100, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack});
    FEED(2200, EVENT_LOSS, .loss = {1, LOSS_SCHED_RING});
    assert_int_equal(cut(bench, 3000, PROFILE_OFF_CPU, 0), 0);
    assert_int_equal(bench->stats->lost_events[LOSS_SCHED_RING], 1);
}

static void a_found_wait_counts_once_whether_or_not_it_was_drawn(void **state)
{
    struct bench *bench = *state;
    struct event found = {
        .sched = {.state = THREAD_BLOCKED, .stack = bench->stack, .weight = 1, .waited_us = 3}};
    FEED(1000, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack, .weight = 7});
    feed(bench, 4000, EVENT_SWITCH_OUT, found);
    FEED(5000, EVENT_WAKE);
    FEED(5050, EVENT_SWITCH_IN);
    assert_int_equal(cut(bench, 6000, PROFILE_OFF_CPU, 0), 4000);
    assert_int_equal((uint64_t)bench->stats->services.items[0]->run_queue_delays.recent.sum_ns, 50);

    feed(bench, 10000, EVENT_SWITCH_OUT, found);
    assert_int_equal(cut(bench, 11000, PROFILE_OFF_CPU, 0), 4000);
    assert_int_equal(cut(bench, 20000, PROFILE_OFF_CPU, 0), 9000);
    FEED(20500, EVENT_WAKE);
    FEED(20600, EVENT_SWITCH_IN);

    /* Until a wait is found, the drawn ones stand for it, in the intervals that end meanwhile too. */
    FEED(29000, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack, .weight = 7});
    assert_int_equal(cut(bench, 30000, PROFILE_OFF_CPU, 0), 500 + 7 * 1000);
    feed(bench, 32000, EVENT_SWITCH_OUT, found);
    FEED(33000, EVENT_WAKE);
    FEED(33100, EVENT_SWITCH_IN);
    assert_int_equal(cut(bench, 40000, PROFILE_OFF_CPU, 0), 3000);
    feed(bench, 42000, EVENT_SWITCH_OUT, found);
    assert_int_equal(cut(bench, 50000, PROFILE_OFF_CPU, 0), 10000);
}

static void live_blocks_last_until_their_frees_cannot_be_seen(void **state)
{
    struct bench *bench = *state;
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_PRELOAD);
    FEED(1, EVENT_ALLOC, .heap = {0x10, 100, 1000, bench->stack});
    FEED(2, EVENT_ALLOC, .heap = {0x1000, 50, 2000, bench->stack});
    assert_int_equal(cut(bench, 10, PROFILE_HEAP, HEAP_ALLOC_OBJECTS), 10 + 40);
    assert_int_equal(cut(bench, 20, PROFILE_HEAP, HEAP_ALLOC_SPACE), 0);
    FEED(21, EVENT_FREE, .heap.address = 0x10);
    assert_int_equal(cut(bench, 30, PROFILE_HEAP, HEAP_INUSE_SPACE), 2000);
    FEED(31, EVENT_FAULT, .fault = {.count = 4, .stack = bench->stack});
    FEED(32, EVENT_HEAP_MODE, .heap_mode = {.mode = HEAP_OFF, .over_budget = true});
    FEED(33, EVENT_FAULT, .fault = {.count = 4, .stack = bench->stack});
    assert_int_equal(cut(bench, 40, PROFILE_GROWTH, 0), 4 * 4096);
    assert_int_equal(cut(bench, 50, PROFILE_HEAP, HEAP_INUSE_SPACE), 0);
    assert_int_equal(bench->stats->values[STAT_BUDGET_CUTS], 1);
}

static void blocks_from_before_a_break_in_the_heap_do_not_come_back(void **state)
{
    struct bench *bench = *state;
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_PRELOAD);
    FEED(1, EVENT_ALLOC, .heap = {0x10, 100, 1000, bench->stack});
    FEED(2, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_OFF);
    FEED(3, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_PRELOAD);
    FEED(4, EVENT_ALLOC, .heap = {0x1000, 50, 2000, bench->stack});
    assert_int_equal(cut(bench, 10, PROFILE_HEAP, HEAP_INUSE_SPACE), 2000);
    profiler_update_gauges(bench->profiler);
    assert_int_equal(bench->stats->services.items[0]->gauges.heap.bytes, 2000);
}

static void a_pid_that_is_followed_again_takes_no_events_from_the_first_time(void **state)
{
    struct bench *bench = *state;
    bool has_exited;
    FEED(10, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack});
    consumer_advance(profiler_consumer(bench->profiler), 30);
    profiler_forget(bench->profiler, PID);
    follow(bench);
    FEED(100, EVENT_WAKE);
    FEED(200, EVENT_PROCESS_EXIT);
    assert_int_equal(profiler_next_change(bench->profiler, &has_exited), 0);
    assert_int_equal(cut(bench, 1000, PROFILE_OFF_CPU, 0), 20 * 10);

    FEED(1000, EVENT_PROCESS_START);
    FEED(1000, EVENT_THREAD_START);
    FEED(1100, EVENT_SWITCH_OUT, .sched = {.state = THREAD_BLOCKED, .stack = bench->stack});
    FEED(1105, EVENT_PROCESS_EXIT);
    assert_int_equal(profiler_next_change(bench->profiler, &has_exited), PID);
    assert_true(has_exited);
    assert_int_equal(cut(bench, 2000, PROFILE_OFF_CPU, 0), 5 * 10);
}

/* What a scrape would get after the next scan. The caller frees it. */
static char *scrape(const struct bench *bench)
{
    profiler_update_gauges(bench->profiler);
    char *page;
    size_t size;
    FILE *out = open_memstream(&page, &size);
    metrics_write(out, bench->stats, &(struct config){0}, NULL);
    fclose(out);
    return page;
}

static bool shows(const struct bench *bench, const char *text)
{
    AUTO_FREE char *page = scrape(bench);
    return strstr(page, text);
}

/* Ends the interval, which must have one profile, and returns what that says of itself. The caller frees it.
 */
static char *remarks_at(struct bench *bench, uint64_t time)
{
    consumer_advance(profiler_consumer(bench->profiler), time);
    AUTO(batch_deinit) struct batch batch = profiler_cut(bench->profiler);
    assert_int_equal(batch.profiles.count, 1);
    const struct profile *profile = batch.profiles.items;
    AUTO_FREE char *caveat = profile_caveat(&batch, profile);
    AUTO_FREE char *note = profile_note(profile, 0, profile_value_count(profile));
    return xasprintf("%s|%s", caveat ?: "", note ?: "");
}

/* Of an interval with one wait, of a second. The expected values are from estimate_error()'s formula. */
static void expect_error_of_waits(struct bench *bench, uint32_t weight, uint64_t variance, const char *error)
{
    uint64_t begin = bench->now + 1, end = bench->now = begin + NS_PER_S;
    FEED(begin, EVENT_SWITCH_OUT,
         .sched = {.state = THREAD_BLOCKED, .stack = bench->stack, .weight = weight});
    FEED(end, EVENT_WAKE);
    FEED(end, EVENT_SWITCH_IN, .sched.wait_variance = variance);
    AUTO_FREE char *remarks = remarks_at(bench, end);
    AUTO_FREE char *expected = xasprintf("|Total off_cpu is within %s, 19 times in 20.", error);
    assert_string_equal(remarks, expected);
}

static void the_error_of_waits_allows_for_those_that_no_sample_shows(void **state)
{
    expect_error_of_waits(*state, 1, 0, "153.7 ms");
    expect_error_of_waits(*state, 1, 4000000000000, "4.0 s");
    expect_error_of_waits(*state, 2, 0, "5.3 s");
    expect_error_of_waits(*state, 1, 0, "153.7 ms");
}

static void the_way_that_allocator_calls_are_caught_is_told(void **state)
{
    struct bench *bench = *state;
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_SAMPLED);
    FEED(1, EVENT_ALLOCATOR, .process.name = catalog_add_string(bench->catalog, "glibc"));
    assert_true(shows(bench, "heapstep_heap_processes{service_name=\"web\",via=\"uprobes\"} 1\n"));
    FEED(2, EVENT_HEAP_MODE, .heap_mode = {.mode = HEAP_SAMPLED, .in_process = true});
    assert_true(shows(bench, "heapstep_heap_processes{service_name=\"web\",via=\"process\"} 1\n"));
    assert_false(shows(bench, "via=\"uprobes\""));
    FEED(3, EVENT_HEAP_MODE, .heap_mode = {.mode = HEAP_PRELOAD, .in_process = true});
    assert_true(shows(bench, "heapstep_heap_processes{service_name=\"web\",via=\"usdt\"} 1\n"));
    FEED(4, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_OFF);
    assert_false(shows(bench, "heapstep_heap_processes{"));
}

static void a_heap_mode_without_an_allocator_measures_nothing(void **state)
{
    struct bench *bench = *state;
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_SAMPLED);
    FEED(1, EVENT_FAULT, .fault = {.count = 4, .stack = bench->stack});
    assert_int_equal(cut(bench, 10, PROFILE_GROWTH, 0), 4 * 4096);
    assert_false(shows(bench, "heapstep_heap_live_bytes{"));
    assert_true(shows(bench, "signal=\"heap\",how=\"none\",why=\"not available\"} 1"));

    /* With no sample at all, the error is 1.96 squared times the interval. */
    FEED(11, EVENT_ALLOCATOR, .process.name = catalog_add_string(bench->catalog, "glibc"));
    assert_true(shows(bench, "heapstep_heap_live_bytes{service_name=\"web\"} 0\n"));
    assert_true(shows(bench, "heapstep_heap_live_error_bytes{service_name=\"web\"} 15735\n"));
    assert_true(shows(bench, "heapstep_heap_allocated_bytes_total{"));
    assert_false(shows(bench, "heapstep_fault_bytes_total{"));
    FEED(12, EVENT_PROCESS_EXEC);
    assert_false(shows(bench, "heapstep_heap_allocated_bytes_total{"));
}

static void check_missed_heap_events(struct bench *bench, struct event miss, const char *first_words)
{
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_SAMPLED);
    FEED(0, EVENT_ALLOC, .heap = {0x10, 100, 4146, bench->stack});
    AUTO_FREE char *before = remarks_at(bench, 100);
    assert_int_equal(before[0], '|');
    feed(bench, 150, miss.type, miss);
    AUTO_FREE char *during = remarks_at(bench, 200);
    assert_non_null(strstr(during, first_words));
    AUTO_FREE char *after = remarks_at(bench, 300);
    assert_null(strstr(after, first_words));
    assert_non_null(strstr(after, "inuse_* may be too low or too high"));
    assert_true(shows(bench, "signal=\"heap\",how=\"sampled\",why=\"missed events\"} 1"));
}

static void lost_heap_events_leave_the_live_heap_in_doubt(void **state)
{
    check_missed_heap_events(*state, (struct event){.type = EVENT_LOSS, .loss = {3, LOSS_HEAP_RING}},
                             "3 events were lost");
}

static void a_gap_leaves_the_live_heap_in_doubt(void **state)
{
    check_missed_heap_events(*state, (struct event){.type = EVENT_GAP, .interval.duration = 20},
                             "ran for 20 ns without some of their probes");
    assert_true(shows(*state, "heapstep_gap_seconds_total{service_name=\"web\"} 2e-08\n"));
}

static void a_warning_makes_partial_only_the_heap_that_it_names(void **state)
{
    struct bench *bench = *state;
    FEED(0, EVENT_HEAP_MODE, .heap_mode.mode = HEAP_SAMPLED);
    FEED(0, EVENT_PROCESS_EXEC, .process.name = catalog_add_string(bench->catalog, "shop"));
    FEED(0, EVENT_ALLOC, .heap = {0x10, 100, 4146, bench->stack});
    string_id other = catalog_add_string(bench->catalog, "/bin/shopper has jemalloc linked in.");
    FEED(1, EVENT_WARNING, .warning = {other, .heap_incomplete = true});
    assert_true(shows(bench, "heapstep_heap_allocated_bytes_total{service_name=\"web\"} 4146\n"));
    string_id own = catalog_add_string(bench->catalog, "/bin/shop has jemalloc; add --allocator standard.");
    FEED(2, EVENT_WARNING, .warning = {own, .heap_incomplete = true});
    FEED(3, EVENT_ALLOC, .heap = {0x1000, 200, 4197, bench->stack});
    assert_true(shows(bench, "allocated_bytes_total{service_name=\"web\",coverage=\"partial\"} 4197\n"));
    assert_true(shows(bench, "heapstep_heap_live_bytes{service_name=\"web\",coverage=\"partial\"} 8343\n"));
    AUTO_FREE char *remarks = remarks_at(bench, 10);
    assert_non_null(strstr(remarks, "/bin/shop has jemalloc; add `allocator = standard`."));
}

static void a_step_whose_end_may_be_lost_does_not_seem_to_hang(void **state)
{
    struct bench *bench = *state;
    string_id markers = catalog_add_string(bench->catalog, "markers");
    FEED(0, EVENT_STEP_SOURCE, .source.name = markers);
    FEED(0, EVENT_STEP_BEGIN,
         .step = {1, .kind = catalog_add_string(bench->catalog, "job"), .source = markers});
    consumer_advance(profiler_consumer(bench->profiler), 3 * NS_PER_S);
    assert_true(shows(bench, "heapstep_oldest_open_step_seconds{service_name=\"web\",step=\"job\"} 3\n"));
    FEED(4 * NS_PER_S, EVENT_LOSS, .loss = {1, LOSS_STEP_RING});
    assert_true(
        shows(bench, "open_step_seconds{service_name=\"web\",step=\"job\",coverage=\"partial\"} 0\n"));
}

static void the_oom_killer_is_named_in_the_log(void **state)
{
    struct bench *bench = *state;
    AUTO_CLOSE int log = memfd_create("log", 0);
    AUTO_CLOSE int standard_error = dup(STDERR_FILENO);
    dup2(log, STDERR_FILENO);
    FEED(0, EVENT_PROCESS_EXEC, .process.name = catalog_add_string(bench->catalog, "a\nb"));
    FEED(1, EVENT_PROCESS_EXIT, .process = {.status = SIGKILL, .was_oom_killed = true});
    dup2(standard_error, STDERR_FILENO);
    char text[256] = "";
    assert_true(pread(log, text, sizeof(text) - 1, 0) > 0);
    assert_non_null(strstr(text, "service web: a\\x0ab (pid 7) was killed by the OOM killer.\n"));
}

struct tally {
    struct request_sink sink;
    size_t profiles, requests, largest;
};

static void count_request(struct request_sink *sink, const struct encoded *request)
{
    struct tally *tally = CONTAINER_OF(sink, struct tally, sink);
    assert_non_null(request);
    tally->profiles += request->profile_count;
    tally->requests++;
    tally->largest = MAX(tally->largest, request->plain_size);
}

TEST(large_profiles_shrink_to_the_limits_and_keep_their_totals)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    struct labels labels = {0};
    AUTO(batch_deinit) struct batch batch = {catalog, profile_add_merged_stack(catalog)};
    string_id steps[] = {catalog_add_string(catalog, "even"), catalog_add_string(catalog, "odd")};
    for (size_t count = 20000; count >= 2; count /= 100) {
        struct profile *profile = vector_add(&batch.profiles);
        profile->labels = &labels;
        profile->period = 1;
        for (size_t i = 1; i <= count; i++)
            vector_push(&profile->samples,
                        (struct profile_sample){new_stack(catalog, 16 * i), steps[i % 2], {i}});
    }

    struct profile shrunk = profile_shrink(&batch, batch.profiles.items, 100);
    assert_int_equal(shrunk.samples.count, 75 + 2);
    assert_int_equal(sum_of(&shrunk, 0), 20000 * 20001 / 2);
    assert_int_equal((uint64_t)shrunk.samples.items[0].values[0], 20000);
    assert_int_equal(vector_last(&shrunk.samples)->stack, batch.merged_stack);
    AUTO_FREE char *caveat = profile_caveat(&batch, &shrunk);
    assert_non_null(strstr(caveat, "19925 small stacks"));
    vector_free(&shrunk.samples);

    const struct protocol *protocols[] = {&otlp_protocol, &pyroscope_protocol};
    for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
        struct tally tally = {{count_request}};
        requests_encode(protocols[i], &batch, 65536, &tally.sink);
        assert_int_equal(tally.profiles, 3);
        assert_int_equal(tally.requests, 2);
        assert_in_range(tally.largest, 65536 / 3, 65536);
    }
}

TEST(services_are_bounded_and_expire)
{
    struct stats *stats = stats_create();
    for (int i = 0; i < 300; i++) {
        AUTO_FREE char *name = xasprintf("%d", i);
        struct service_stats *service = stats_acquire_service(stats, name);
        assert_string_equal(service->name, i < SERVICE_LIMIT ? name : OTHER_NAME);
        if (i)
            stats_release_service(service, 0);
    }
    stats_expire(stats, 599 * NS_PER_S);
    assert_int_equal(stats->services.count, SERVICE_LIMIT + 1);
    stats_expire(stats, 601 * NS_PER_S);
    assert_int_equal(stats->services.count, 1);
    stats_destroy(stats);
}

TEST(what_the_disk_refuses_waits_in_memory)
{
    char folder[] = "/tmp/heapstep-spool-XXXXXX";
    AUTO(spool_deinit) struct spool spool;
    assert_int_equal(spool_init(&spool, mkdtemp(folder), ".x", 1 << 20), 0);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){3, limit.rlim_max});
    int result = spool_add(&spool, "tag", "request", 8);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(result, -EFBIG);
    size_t size;
    AUTO_FREE char *bytes = spool_read_oldest(&spool, &size);
    assert_string_equal(bytes, "request");
    assert_int_equal(rmdir(folder), 0);
}

TEST(a_replaced_request_keeps_its_place_and_age_over_a_restart)
{
    char folder[] = "/tmp/heapstep-spool-XXXXXX";
    AUTO(spool_deinit) struct spool spool;
    assert_int_equal(spool_init(&spool, mkdtemp(folder), ".x", 1 << 20), 0);
    assert_int_equal(spool_add(&spool, "whole", "first and second", 17), 0);
    assert_int_equal(spool_add(&spool, "next", "third", 6), 0);
    spool.entries.items->written_s -= 5000;
    assert_int_equal(spool_replace_oldest(&spool, "rest", "second", 7), 0);
    assert_int_equal(spool.used, 2 * 4096);

    AUTO(spool_deinit) struct spool later;
    assert_int_equal(spool_init(&later, folder, ".x", 1 << 20), 0);
    assert_int_equal(later.entries.count, 2);
    size_t size;
    AUTO_FREE char *bytes = spool_read_oldest(&later, &size);
    assert_string_equal(bytes, "second");
    assert_true(spool_age_s(later.entries.items) > 3600);
    spool_remove(&later, 0);
    spool_remove(&later, 0);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(sampled_waits_are_weighted_and_cut_at_intervals, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_found_wait_counts_once_whether_or_not_it_was_drawn, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_error_of_waits_allows_for_those_that_no_sample_shows, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_way_that_allocator_calls_are_caught_is_told, set_up, tear_down),
        cmocka_unit_test_setup_teardown(live_blocks_last_until_their_frees_cannot_be_seen, set_up, tear_down),
        cmocka_unit_test_setup_teardown(blocks_from_before_a_break_in_the_heap_do_not_come_back, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_pid_that_is_followed_again_takes_no_events_from_the_first_time,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_heap_mode_without_an_allocator_measures_nothing, set_up, tear_down),
        cmocka_unit_test_setup_teardown(lost_heap_events_leave_the_live_heap_in_doubt, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_gap_leaves_the_live_heap_in_doubt, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_warning_makes_partial_only_the_heap_that_it_names, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(a_step_whose_end_may_be_lost_does_not_seem_to_hang, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(the_oom_killer_is_named_in_the_log, set_up, tear_down),
        cmocka_unit_test(large_profiles_shrink_to_the_limits_and_keep_their_totals),
        cmocka_unit_test(services_are_bounded_and_expire),
        cmocka_unit_test(what_the_disk_refuses_waits_in_memory),
        cmocka_unit_test(a_replaced_request_keeps_its_place_and_age_over_a_restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
