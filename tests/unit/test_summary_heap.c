#include "scenario.h"
#include "summary/merge.h"
#include "unit.h"

TEST(counts_what_was_allocated_freed_and_left)
{
    SCENARIO(s);
    stack_id stack = stack_of(s, "grow<main");
    allocate(s, 0x100, 100, stack);
    allocate(s, 0x200, 0, stack);
    allocate(s, 0x300, 50, stack);
    release(s, 0x100);
    release(s, 0x100);
    EMIT(s, ALLOC_FAILED, .heap = {.size = 1 << 30});
    finish(s);
    const char *expected[][2] = {
        {"/heap/allocations", "3"},       {"/heap/frees", "1"},
        {"/heap/unknown_frees", "1"},     {"/heap/failed", "1"},
        {"/heap/allocated_bytes", "150"}, {"/heap/peak_bytes", "150"},
        {"/heap/live_bytes", "50"},       {"/heap/sites/0/stack", "[\"grow\",\"main\"]"},
        {"/quality/exact", "true"},       {"/quality/warnings", "[]"}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_reported(s, expected[i][0], expected[i][1]);
}

TEST(blocks_outlive_their_process_but_leave_the_peak)
{
    SCENARIO(s);
    allocate(s, 0x100, 100, 0);
    start_process(s, 11, "child");
    release(s, 0x100);
    allocate(s, 0x100, 30, 0);
    EMIT(s, PROCESS_EXEC, .process = {text_id(s, "tool")});
    allocate(s, 0x100, 20, 0);
    EMIT(s, PROCESS_EXIT);
    start_process(s, 11, "reused");
    release(s, 0x100);
    allocate(s, 0x100, 5, 0);
    const struct results *results = finish(s);
    assert_int_equal(results->heap.totals.live_bytes, 155);
    assert_int_equal(results->heap.peak_bytes, 130);
    assert_int_equal(results->heap.unknown_frees, 2);
    assert_int_equal(results->processes.count, 3);
    assert_reported(s, "/threads/1/name", "\"tool\"");
    assert_true(results->quality.exact);
}

TEST(an_address_handed_out_twice_means_a_lost_free)
{
    SCENARIO(s);
    allocate(s, 0x100, 100, 0);
    allocate(s, 0x100, 40, 0);
    assert_int_equal(finish(s)->heap.totals.live_bytes, 40);
    assert_false(s->results->quality.exact);
    assert_true(has_warning(s, "no free seen"));
}

TEST(sampled_blocks_are_weighted_and_carry_an_error)
{
    SCENARIO(s);
    EMIT(s, HEAP_MODE, .heap_mode = {1000, HEAP_SAMPLED, true});
    for (uint64_t i = 1; i <= 4; i++)
        EMIT(s, ALLOC, .heap = {i * 16, 10, 1000});
    release(s, 16);
    release(s, 0x9999);
    finish(s);
    assert_reported(s, "/heap/allocations", "400");
    assert_reported(s, "/heap/live_bytes", "3000");
    /* h + sqrt(1.96^2 * 4 * 1000 * 990 + h^2), where h is 1.96^2 * 1000 / 2 */
    assert_reported(s, "/heap/allocated_bytes_error", "6268");
    assert_reported(s, "/heap/unknown_frees", "null");
    assert_reported(s, "/quality/heap_mode", "\"sampled\"");
    assert_reported(s, "/quality/exact", "false");
    AUTO_FREE char *summary = view_text(s, "summary");
    assert_contains(summary, "2.9 KiB ±5.7 KiB");
}

TEST(dropped_probes_date_the_figures)
{
    SCENARIO(s);
    allocate(s, 0x100, 100, 0);
    s->now = 200 * MS;
    EMIT(s, HEAP_MODE, .heap_mode = {0, HEAP_OFF, true});
    s->now = 900 * MS;
    assert_false(finish(s)->quality.exact);
    AUTO_FREE char *summary = view_text(s, "summary");
    assert_contains(summary, "LIVE HEAP 100 B (only until 200.0 ms)");
}

TEST(what_was_not_measured_is_null)
{
    GUARD(scenario_destroy) struct scenario *s = scenario_create_empty(NULL, (struct trace_info){0});
    start_process(s, 10, "app");
    begin_step(s, 1, "work");
    s->now += 5;
    end_step(s, 1);
    finish(s);
    const char *pointers[] = {
        "/heap/allocations",     "/heap/peak_bytes",          "/steps/0/live_bytes",
        "/steps/0/on_cpu_ns",    "/steps/1/p50_ns",           "/threads/0/blocked_ns",
        "/cpu/samples",          "/quality/overhead_percent", "/processes/0/memory/resident",
        "/processes/0/allocator"};
    for (size_t i = 0; i < ARRAY_SIZE(pointers); i++)
        assert_reported(s, pointers[i], "null");
    assert_reported(s, "/steps/0/wall_ns", "5");
    assert_reported(s, "/quality/exact", "false");
}

TEST(quality_follows_each_kind_of_trouble)
{
    const struct {
        struct event event;
        bool exact, warns;
    } cases[] = {
        {{.type = EVENT_LOSS, .loss = {7, LOSS_HEAP_RING}}, false, true},
        {{.type = EVENT_LOSS, .loss = {7, LOSS_THREAD_TABLE}}, false, true},
        {{.type = EVENT_LOSS, .loss = {7, LOSS_SCHED_RING}}, true, true},
        {{.type = EVENT_LOSS, .loss = {7, LOSS_STACK}}, true, true},
        {{.type = EVENT_GAP, .interval = {MS, GAP_EXEC}}, false, true},
        {{.type = EVENT_WARNING, .warning = {1, .heap_incomplete = true}}, false, true},
        {{.type = EVENT_WARNING, .warning = {1}}, true, true},
        {{.type = EVENT_PAUSE, .interval = {MS}}, true, false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        SCENARIO(s);
        scenario_emit(s, cases[i].event);
        const struct quality *quality = &finish(s)->quality;
        assert_int_equal(quality->exact, cases[i].exact);
        assert_int_equal(quality->warnings.count, cases[i].warns);
        assert_true(quality->complete);
    }
    SCENARIO(unfinished);
    EMIT(unfinished, COST, .cost = {.probe_ns = 20, .target_cpu_ns = 100});
    summary_finish(unfinished->summary);
    assert_reported(unfinished, "/quality/complete", "false");
    assert_reported(unfinished, "/quality/exact", "false");
    assert_reported(unfinished, "/quality/overhead_percent", "25.00");
    assert_true(has_warning(unfinished, "unfinished"));
}

TEST(overhead_goes_by_the_samples_when_they_are_many)
{
    SCENARIO(s);
    for (int sample = 0; sample < 100000; sample++)
        EMIT(s, SAMPLE, .sample = {.mode = sample % 10 ? CPU_PROBE : CPU_USER});
    EMIT(s, COST, .cost = {.probe_ns = 20, .target_cpu_ns = 100});
    assert_float_equal(finish(s)->quality.cost->overhead.percent, 900, 1);
}

TEST(a_filtered_free_still_finds_its_block)
{
    AUTO(filter_deinit) struct filter filter = {.since = 10, .until = 20};
    vector_push(&filter.threads, xstrdup("work*"));
    SCENARIO(s, .filter = &filter);
    start_thread(s, 11, "worker");
    allocate(s, 0x100, 1, 0);
    s->now = 10;
    release(s, 0x100);
    allocate(s, 0x200, 2, 0);
    allocate(s, 0x300, 4, 0);
    s->tid = 10;
    allocate(s, 0x400, 8, 0);
    release(s, 0x200);
    s->now = 21;
    release(s, 0x300);
    const struct results *results = finish(s);
    assert_int_equal(results->heap.totals.allocated_bytes, 6);
    assert_int_equal(results->heap.totals.live_bytes, 4);
    assert_int_equal(results->heap.unknown_frees, 0);
    assert_reported(s, "/duration_ns", "10");
    assert_reported(s, "/threads/0/on_cpu_ns", "10");
    assert_true(results->quality.complete);
}

TEST(small_blocks_that_pin_pages_are_fragmentation)
{
    SCENARIO(s);
    stack_id shrink = stack_of(s, "shrink<main");
    read_resident(s, MIB);
    EMIT(s, REGION,
         .region = {.address = 65 * MIB, .old_address = MIB, .change = REGION_BRK, .by_allocator = true});
    for (uint64_t i = 0; i < 1024; i++)
        allocate(s, MIB + i * 65536, 1024, shrink);
    s->now = MS;
    read_resident(s, 65 * MIB);
    const struct process *process = finish(s)->processes.items[0];
    assert_int_equal(process->at_end.live_heap, MIB);
    assert_int_equal(process->at_end.free_heap, 63 * MIB);
    assert_int_equal(process->pins.count, 1);
    assert_int_equal(process->pins.items[0].stack, shrink);
    assert_int_equal(process->pins.items[0].pinned_bytes, 63 * MIB - 15 * UINT64_C(4096));
    assert_int_equal(s->results->quality.warnings.count, 0);
}

TEST(a_teardown_is_not_fragmentation_unless_it_stops_halfway)
{
    for (uint64_t pause = 0; pause <= 1000 * MS; pause += 1000 * MS) {
        SCENARIO(s);
        read_resident(s, MIB);
        for (uint64_t i = 0; i < 16384; i++)
            allocate(s, MIB + i * 4096, 4000, 0);
        read_resident(s, 65 * MIB);
        for (int round = 0; round < 2; round++) {
            for (uint64_t i = 0; i < 16384; i++)
                if ((i % 16 == 0) == round)
                    release(s, MIB + i * 4096);
            s->now += MS;
            read_resident(s, 65 * MIB);
            s->now += round ? 0 : pause;
            read_resident(s, 65 * MIB);
        }
        assert_int_equal(finish(s)->processes.items[0]->pins.count, pause != 0);
    }
}

TEST(growth_that_the_probes_miss_is_never_silent)
{
    SCENARIO(s);
    read_resident(s, MIB);
    allocate(s, 0x100, 100, 0);
    EMIT(s, REGION, .region = {100 * MIB, 64 * MIB, .stack = stack_of(s, "own_arena"), .change = REGION_MAP});
    EMIT(s, FAULT, .fault = {100 * MIB, .count = 40 * 256});
    s->now = MS;
    read_resident(s, 46 * MIB);
    EMIT(s, REGION, .region = {110 * MIB, 4 * MIB, .change = REGION_UNMAP});
    const struct results *results = finish(s);
    assert_true(has_warning(s, "--allocator"));
    assert_int_equal(results->heap.totals.allocated_bytes, 100);
    assert_int_equal(results->regions.items[0].live_bytes, 60 * MIB);
    assert_int_equal(results->processes.items[0]->at_end.mappings, 40 * MIB);
    assert_in_range(results->processes.items[0]->at_end.unexplained, 5 * MIB - 200, 5 * MIB);
}

TEST(series_stay_bounded_and_keep_their_peaks)
{
    SCENARIO(s);
    for (uint64_t i = 0; i < 100000; i++, s->now += MS) {
        allocate(s, 0x100, i == 777 ? 5000 : 1, 0);
        release(s, 0x100);
        read_resident(s, MIB);
    }
    const struct results *results = finish(s);
    assert_in_range(results->series.points.count, 512, 1024);
    assert_int_equal(results->series.points.items[777 * MS / results->series.interval].heap_bytes, 5000);
    assert_in_range(results->processes.items[0]->readings.count, 32, 64);
    assert_true(vector_last(&results->processes.items[0]->readings)->time > 95000 * MS);
}

/* A model with none of the real code's cleverness: an array of every possible block. */

enum {
    PROCESSES = 3,
    SLOTS = 500,
    STACKS = 7
};

struct model {
    struct {
        uint64_t weight;
        int stack;
        bool is_live;
    } blocks[PROCESSES][SLOTS];
    uint64_t allocated[STACKS], live[STACKS], held[STACKS], at_peak[STACKS], peak, missed;
};

struct ledger {
    struct observer observer;
    uint64_t live, held;
};

static int on_allocated(struct observer *self, const struct block_fact *block)
{
    struct ledger *ledger = CONTAINER_OF(self, struct ledger, observer);
    assert_int_equal(block->by.thread->process->pid, block->by.thread->pid);
    ledger->live += block->weight;
    assert_int_equal(ledger->held += block->weight, block->total_live_bytes);
    return 0;
}

static int on_abandoned(struct observer *self, const struct block_fact *block)
{
    assert_int_equal(block->by.thread->process->pid, block->by.thread->pid);
    assert_int_equal(CONTAINER_OF(self, struct ledger, observer)->held -= block->weight,
                     block->total_live_bytes);
    return 0;
}

static int on_freed(struct observer *self, const struct block_fact *block)
{
    CONTAINER_OF(self, struct ledger, observer)->live -= block->weight;
    return on_abandoned(self, block);
}

static void model_drop(struct model *model, int process, int slot, bool is_freed)
{
    __auto_type block = &model->blocks[process][slot];
    if (block->is_live) {
        model->held[block->stack] -= block->weight;
        model->live[block->stack] -= is_freed ? block->weight : 0;
    }
    block->is_live = false;
}

static uint64_t sum_of(const uint64_t *figures)
{
    uint64_t sum = 0;
    for (int stack = 0; stack < STACKS; stack++)
        sum += figures[stack];
    return sum;
}

static void model_allocate(struct model *model, int process, int slot, int stack, uint64_t weight)
{
    __auto_type block = &model->blocks[process][slot];
    model->missed += block->is_live;
    model_drop(model, process, slot, true);
    *block = (__typeof__(*block)){weight, stack, true};
    model->allocated[stack] += weight;
    model->live[stack] += weight;
    model->held[stack] += weight;
    if (sum_of(model->held) > model->peak) {
        model->peak = sum_of(model->held);
        memcpy(model->at_peak, model->held, sizeof(model->held));
    }
}

static void play_one(struct scenario *s, struct model *model, unsigned *seed)
{
    int process = rand_r(seed) % PROCESSES, slot = rand_r(seed) % SLOTS, action = rand_r(seed) % 2000;
    uint64_t address = (uint64_t)slot * 1237, size = (uint64_t)(rand_r(seed) % 300);
    s->now += (uint64_t)(rand_r(seed) % 3);
    s->pid = 10 + (uint32_t)process;
    s->tid = s->pid * 10 + (uint32_t)(rand_r(seed) % 3);
    if (action < 2) {
        for (slot = 0; slot < SLOTS; slot++)
            model_drop(model, process, slot, false);
        scenario_emit(s, (struct event){.type = action ? EVENT_PROCESS_EXEC : EVENT_PROCESS_EXIT});
        if (!action)
            start_process(s, s->pid, "again");
        for (uint32_t thread = 0; !action && thread < 3; thread++)
            start_thread(s, s->pid * 10 + thread, "again");
    } else if (action < 20) {
        EMIT(s, THREAD_EXIT);
    } else if (action < 1100) {
        int stack = rand_r(seed) % STACKS;
        uint64_t weight = size * (action % 5 ? 1 : 9);
        model_allocate(model, process, slot, stack, weight);
        EMIT(s, ALLOC, .heap = {address, size, weight, (stack_id)stack + 1});
    } else {
        model_drop(model, process, slot, true);
        release(s, address);
    }
}

TEST(agrees_with_a_simple_model)
{
    for (unsigned round = 1; round <= 20; round++) {
        unsigned seed = round;
        AUTO_FREE struct model *model = NEW(struct model);
        struct ledger ledger = {{.allocated = on_allocated, .freed = on_freed, .abandoned = on_abandoned}};
        SCENARIO(s, .observer = &ledger.observer);
        start_process(s, 11, "second");
        start_process(s, 12, "third");
        for (int stack = 0; stack < STACKS; stack++)
            stack_of(s, "site");
        for (int i = 0; i < 20000; i++)
            play_one(s, model, &seed);
        const struct results *results = finish(s);
        assert_int_equal(results->heap.peak_bytes, model->peak);
        assert_int_equal(results->heap.missed_frees, model->missed);
        assert_int_equal(results->heap.totals.live_bytes, sum_of(model->live));
        assert_int_equal(ledger.live, sum_of(model->live));
        assert_int_equal(ledger.held, sum_of(model->held));
        heap_site_list sites = merge_heap_sites(results, MERGE_BY_STACK);
        assert_int_equal(sites.count, STACKS);
        vector_for_each(site, &sites) {
            assert_int_equal(site->heap.allocated_bytes, model->allocated[site->origin.stack - 1]);
            assert_int_equal(site->heap.live_bytes, model->live[site->origin.stack - 1]);
            assert_int_equal(site->bytes_at_peak, model->at_peak[site->origin.stack - 1]);
        }
        vector_free(&sites);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(counts_what_was_allocated_freed_and_left),
        cmocka_unit_test(blocks_outlive_their_process_but_leave_the_peak),
        cmocka_unit_test(an_address_handed_out_twice_means_a_lost_free),
        cmocka_unit_test(sampled_blocks_are_weighted_and_carry_an_error),
        cmocka_unit_test(dropped_probes_date_the_figures),
        cmocka_unit_test(what_was_not_measured_is_null),
        cmocka_unit_test(quality_follows_each_kind_of_trouble),
        cmocka_unit_test(overhead_goes_by_the_samples_when_they_are_many),
        cmocka_unit_test(a_filtered_free_still_finds_its_block),
        cmocka_unit_test(small_blocks_that_pin_pages_are_fragmentation),
        cmocka_unit_test(a_teardown_is_not_fragmentation_unless_it_stops_halfway),
        cmocka_unit_test(growth_that_the_probes_miss_is_never_silent),
        cmocka_unit_test(series_stay_bounded_and_keep_their_peaks),
        cmocka_unit_test(agrees_with_a_simple_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
