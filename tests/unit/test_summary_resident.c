#include "scenario.h"
#include "unit.h"

#define ARENA (1024 * MIB)

static void change(struct scenario *s, enum region_change what, uint64_t address, uint64_t size)
{
    EMIT(s, REGION, .region = {address, size, .stack = stack_of(s, "arena<main"), .change = what});
}

/* One event for each `step` of the range, which stands for as many bytes. */
static void touch(struct scenario *s, uint64_t address, uint64_t size, uint64_t step)
{
    for (uint64_t offset = 0; offset < size; offset += step)
        EMIT(s, FAULT, .fault = {address + offset + 5, step, .stack = stack_of(s, "fill<main")});
}

static void fill_arena(struct scenario *s, uint64_t size, uint64_t step)
{
    read_resident(s, MIB);
    change(s, REGION_MAP, ARENA, size);
    touch(s, ARENA, size, step);
}

static const struct growth *growth_after(struct scenario *s, uint64_t bytes)
{
    s->now += MS;
    read_resident(s, MIB + bytes);
    return &finish(s)->processes.items[0]->at_end;
}

TEST(a_release_takes_away_only_what_was_touched_in_its_range)
{
    SCENARIO(s);
    read_resident(s, MIB);
    change(s, REGION_MAP, ARENA, 512 * MIB);
    touch(s, ARENA, 16 * MIB, MIB / 8);
    change(s, REGION_RELEASE, ARENA + 12 * MIB, 400 * MIB);
    touch(s, ARENA + 11 * MIB, 2 * MIB, MIB / 8);
    assert_int_equal(growth_after(s, 100 * MIB)->mappings, 13 * MIB);
    assert_reported(s, "/regions/0/live_bytes", "536870912");
}

TEST(a_huge_page_can_be_released_in_part_after_it_has_moved)
{
    SCENARIO(s);
    fill_arena(s, 8 * MIB, 2 * MIB);
    EMIT(s, REGION, .region = {2 * ARENA, 6 * MIB, ARENA, 8 * MIB, .change = REGION_REMAP});
    change(s, REGION_RELEASE, 2 * ARENA + MIB, 2 * MIB);
    assert_int_equal(growth_after(s, 100 * MIB)->mappings, 4 * MIB);
}

TEST(reclaimed_memory_puts_the_heap_before_the_mappings)
{
    SCENARIO(s);
    fill_arena(s, 16 * MIB, MIB / 8);
    change(s, REGION_RECLAIM, 0, 12 * MIB);
    allocate(s, 0x1000, 10 * MIB, 0);
    const struct growth *growth = growth_after(s, 14 * MIB);
    assert_int_equal(growth->live_heap, 10 * MIB);
    assert_int_equal(growth->mappings, 4 * MIB);
}

TEST(a_small_arena_is_unseen_heap_but_one_huge_page_and_a_stack_are_not)
{
    SCENARIO(arena);
    fill_arena(arena, 2 * MIB, MIB / 8);
    growth_after(arena, 2 * MIB);
    assert_true(has_warning(arena, "--allocator"));

    SCENARIO(ordinary);
    fill_arena(ordinary, 2 * MIB, 2 * MIB);
    change(ordinary, REGION_MAP, 2 * ARENA, 4 * MIB);
    change(ordinary, REGION_STACK, 2 * ARENA, 4 * MIB);
    touch(ordinary, 2 * ARENA, 4 * MIB, MIB / 8);
    assert_int_equal(growth_after(ordinary, 6 * MIB)->mappings, 6 * MIB);
    assert_false(has_warning(ordinary, "--allocator"));
}

/* The probes go at 5 ms, and a child starts at 10 ms. */
static void drop_probes_and_fork(struct scenario *s)
{
    fill_arena(s, 2 * MIB, MIB / 8);
    s->now = 5 * MS;
    EMIT(s, OVER_BUDGET, .over_budget = {.cut = CUT_REGIONS});
    s->now = 10 * MS;
    read_resident(s, 3 * MIB);
    s->pid = s->tid = 20;
    EMIT(s, PROCESS_START, .process = {text_id(s, "child"), .parent_pid = 10});
    start_thread(s, 20, "child");
    EMIT(s, ALLOCATOR, .process = {text_id(s, "glibc")});
    read_resident(s, MIB);
    growth_after(s, MIB);
}

TEST(mappings_say_when_their_probes_were_dropped)
{
    SCENARIO(s);
    drop_probes_and_fork(s);
    assert_reported(s, "/processes/0/growth/mappings", "2097152");
    assert_reported(s, "/processes/0/growth/partial/regions", "\"until 5.0 ms\"");
    assert_reported(s, "/processes/1/growth/mappings", "null");
    assert_reported(s, "/partial/regions", "\"until 5.0 ms in 1 of 2 processes, and not at all in 1\"");
    AUTO_FREE char *view = view_text(s, "rss");
    assert_contains(view, "only until 5.0 ms\n");

    SCENARIO(late, .filter = &(struct filter){.since = 7 * MS});
    drop_probes_and_fork(late);
    assert_reported(late, "/regions", "null");
    assert_reported(late, "/processes/0/growth/mappings", "null");
}

TEST(mappings_are_unknown_without_fault_samples)
{
    struct scenario *s = scenario_create_empty(
        &(struct scenario_options){0}, (struct trace_info){.page_size = 4096, .heap_mode = HEAP_EXACT});
    start_process(s, 10, "app");
    read_resident(s, MIB);
    change(s, REGION_MAP, ARENA, 64 * MIB);
    growth_after(s, 2 * MIB);
    assert_reported(s, "/processes/0/growth/mappings", "null");
    assert_reported(s, "/processes/0/growth/unexplained", "2097152");
    assert_reported(s, "/regions/0/calls", "1");
    scenario_destroy(s);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_release_takes_away_only_what_was_touched_in_its_range),
        cmocka_unit_test(a_huge_page_can_be_released_in_part_after_it_has_moved),
        cmocka_unit_test(reclaimed_memory_puts_the_heap_before_the_mappings),
        cmocka_unit_test(a_small_arena_is_unseen_heap_but_one_huge_page_and_a_stack_are_not),
        cmocka_unit_test(mappings_say_when_their_probes_were_dropped),
        cmocka_unit_test(mappings_are_unknown_without_fault_samples),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
