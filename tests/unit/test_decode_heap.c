/* The realloc protocol that decode/allocations.h describes, and the weights of sampled blocks. */
#include "record_list.h"

enum {
    FIRST = PID,
    SECOND = PID + 1
};

static struct record_list *two_threads(void **state)
{
    record_list_start_process(*state, ARRIVAL_FORKED, 2);
    return *state;
}

/* Each thread has a stack of its own. */
static uint64_t sp_of(uint32_t tid)
{
    return (uint64_t)tid << 20;
}

static void enter_realloc(struct record_list *list, uint32_t tid, uint64_t old)
{
    FEED(list, release_record, record_of(tid, RECORD_RELEASE, 0), old, sp_of(tid));
}

static void return_block(struct record_list *list, uint32_t tid, uint64_t address, uint8_t flags)
{
    FEED(list, alloc_record, record_of(tid, RECORD_ALLOC, flags), address, .size = 8, .sp = sp_of(tid));
}

TEST(the_old_block_is_freed_only_when_realloc_returns)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    return_block(list, SECOND, 48, 0);
    assert_events(list, "100/101 alloc 48 weighs 8");
    return_block(list, FIRST, 32, 0);
    assert_events(list, "100/100 free 16; 100/100 alloc 32 weighs 8");
}

TEST(a_block_that_grows_in_place_is_freed_before_it_is_allocated)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    return_block(list, FIRST, 16, 0);
    assert_events(list, "100/100 free 16; 100/100 alloc 16 weighs 8");
}

TEST(a_failed_realloc_leaves_its_block_live)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    return_block(list, FIRST, 0, ALLOC_FAILED);
    return_block(list, FIRST, 32, 0);
    assert_events(list, "100/100 failed; 100/100 alloc 32 weighs 8");
}

TEST(another_thread_that_gets_the_old_address_first_shows_the_free_once)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    return_block(list, SECOND, 16, 0);
    return_block(list, FIRST, 32, 0);
    assert_events(list, "100/100 free 16; 100/101 alloc 16 weighs 8; 100/100 alloc 32 weighs 8");
}

TEST(two_threads_may_each_get_the_others_old_block)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    enter_realloc(list, SECOND, 32);
    return_block(list, FIRST, 32, 0);
    return_block(list, SECOND, 16, 0);
    assert_events(list,
                  "100/101 free 32; 100/100 free 16; 100/100 alloc 32 weighs 8; 100/101 alloc 16 weighs 8");
}

TEST(a_realloc_without_a_new_block_only_frees)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    return_block(list, FIRST, 0, ALLOC_NO_BLOCK);
    assert_events(list, "100/100 free 16");
}

TEST(a_realloc_whose_return_was_lost_is_settled_by_the_next)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, FIRST, 16);
    enter_realloc(list, FIRST, 32);
    assert_events(list, "100/100 free 16");
    return_block(list, FIRST, 48, 0);
    assert_events(list, "100/100 free 32; 100/100 alloc 48 weighs 8");
}

TEST(a_thread_that_dies_in_realloc_frees_nothing_for_the_next_with_its_id)
{
    struct record_list *list = two_threads(state);
    enter_realloc(list, SECOND, 16);
    FEED(list, task_record, record_of(SECOND, RECORD_THREAD_EXIT, 0));
    FEED(list, task_record, record_of(SECOND, RECORD_THREAD_START, 0));
    return_block(list, SECOND, 32, 0);
    assert_events(list, "100/101 thread exit; 100/101 thread; 100/101 alloc 32 weighs 8");
}

TEST(a_sampled_block_weighs_its_size_over_its_chance)
{
    struct record_list *list = two_threads(state);
    /* With an interval of its own size, the chance is 1 - 1/e, which is 0.632. */
    FEED(list, alloc_record, record_of(FIRST, RECORD_ALLOC, 0), 16, .size = 1000, .weight = 1000);
    FEED(list, alloc_record, record_of(FIRST, RECORD_ALLOC, ALLOC_WEIGHED), 32, .size = 1000, .weight = 5000);
    assert_events(list, "100/100 alloc 16 weighs 1582; 100/100 alloc 32 weighs 5000");
}

static void report_by_hook(struct record_list *list, enum hook_kind kind, uint64_t address, uint8_t flags)
{
    FEED(list, hook_record, {record_of(FIRST, RECORD_HOOK, flags), address, .size = 8, .sp = sp_of(FIRST)},
         kind);
}

TEST(a_call_that_both_a_hook_and_a_probe_saw_counts_once)
{
    struct record_list *list = two_threads(state);
    report_by_hook(list, HOOK_ALLOC, 16, 0);
    return_block(list, FIRST, 16, 0);
    FEED(list, address_record, record_of(FIRST, RECORD_FREE, 0), 16);
    report_by_hook(list, HOOK_FREE, 16, 0);
    assert_events(list, "100/100 alloc 16 weighs 8; 100/100 free 16");
}

TEST(a_free_that_passes_through_two_hooked_functions_counts_once)
{
    struct record_list *list = two_threads(state);
    for (int round = 0; round < 2; round++) {
        report_by_hook(list, HOOK_ALLOC, 16, 0);
        report_by_hook(list, HOOK_FREE, 16, 0);
        report_by_hook(list, HOOK_FREE, 16, FREE_MAY_REPEAT);
        assert_events(list, "100/100 alloc 16 weighs 8; 100/100 free 16");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RECORD_LIST(the_old_block_is_freed_only_when_realloc_returns),
        WITH_RECORD_LIST(a_block_that_grows_in_place_is_freed_before_it_is_allocated),
        WITH_RECORD_LIST(a_failed_realloc_leaves_its_block_live),
        WITH_RECORD_LIST(another_thread_that_gets_the_old_address_first_shows_the_free_once),
        WITH_RECORD_LIST(two_threads_may_each_get_the_others_old_block),
        WITH_RECORD_LIST(a_realloc_without_a_new_block_only_frees),
        WITH_RECORD_LIST(a_realloc_whose_return_was_lost_is_settled_by_the_next),
        WITH_RECORD_LIST(a_thread_that_dies_in_realloc_frees_nothing_for_the_next_with_its_id),
        WITH_RECORD_LIST(a_sampled_block_weighs_its_size_over_its_chance),
        WITH_RECORD_LIST(a_call_that_both_a_hook_and_a_probe_saw_counts_once),
        WITH_RECORD_LIST(a_free_that_passes_through_two_hooked_functions_counts_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
