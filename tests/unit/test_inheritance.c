/* What a child takes from its parent: through control's table, the side band and the decoder. */
#include "control/heap_choice.h"
#include "record_list.h"

enum {
    CHILD_SLOT = SLOT + 1,
    CHILD = 200,
    INTERVAL = 4096
};

struct family {
    struct record_list *list;
    struct services services;
    struct target_options options;
    struct process_state states[CHILD_SLOT + 1];
    struct process *parent;
};

static int set_up(void **state)
{
    struct family *family = *state = NEW(struct family);
    assert_int_equal(record_list_set_up((void **)&family->list), 0);
    family->options.heap = heap_options_of(HEAP_AUTO, VIA_AUTO, INTERVAL);
    family->services.sideband = family->list->sideband;
    family->services.processes = processes_create(&family->services, family->states);
    family->states[SLOT].serial = 1;
    struct process_settings settings = {.options = &family->options,
                                        .heap_source = heap_choice_first(&family->options.heap),
                                        .heap_precision = PRECISION_EXACT,
                                        .heap_interval = INTERVAL,
                                        .allocator = catalog_add_string(family->list->catalog, "glibc")};
    family->parent = processes_add(family->services.processes, SLOT, PID, ARRIVAL_ADOPTED, settings);
    process_describe(family->parent);
    FEED(family->list, task_record, record_of(PID, RECORD_THREAD_START, 0));
    record_list_events(family->list);
    return 0;
}

static int tear_down(void **state)
{
    struct family *family = *state;
    const process_list *all = processes_all(family->services.processes);
    while (all->count)
        processes_remove(family->services.processes, all->items[0]);
    processes_destroy(family->services.processes);
    record_list_tear_down((void **)&family->list);
    free(family);
    return 0;
}

static struct record childs(enum record_type type, uint8_t flags)
{
    struct record record = record_of(CHILD, type, flags);
    record.slot = CHILD_SLOT;
    return record;
}

/* Control meets the record first, and the decoder after. */
static struct process *fork_child(struct family *family, uint8_t flags)
{
    family->states[CHILD_SLOT].serial = record_list_clock();
    struct task_record record = {childs(RECORD_THREAD_START, TASK_FIRST | flags), CHILD, SLOT,
                                 .name = "worker"};
    struct process *child = processes_add_child(family->services.processes, family->parent, &record);
    decoder_add_record(family->list->decoder, &record.record);
    return child;
}

TEST(a_child_starts_as_its_parent_is_traced)
{
    struct family *family = *state;
    fork_child(family, 0);
    assert_events(family->list,
                  "200/0 start worker of 100; 200/0 heap exact; 200/0 allocator glibc; 200/200 thread");
    assert_int_equal(family->states[CHILD_SLOT].inherited.heap_interval, 0);
    assert_false(family->states[CHILD_SLOT].inherited.flags & (PROCESS_HELD | PROCESS_NO_SCHED));
}

TEST(a_child_lacks_what_the_budget_took_from_its_parent_and_the_trace_says_so)
{
    struct family *family = *state;
    heap_choice_lower_precision(&family->parent->settings, PRECISION_SAMPLED);
    family->parent->settings.sched = SCHED_NOT_TRACED;
    family->parent->settings.dropped_groups = 1ULL << GROUP_MARKERS;
    const struct process *child = fork_child(family, 0);
    assert_events(family->list,
                  "200/0 start worker of 100; 200/0 heap sampled over budget; 200/0 allocator glibc; "
                  "200/0 no more waits; 200/200 thread");
    assert_int_equal(child->settings.dropped_groups, 1ULL << GROUP_MARKERS);
    /* Here BPF had copied nothing, as when the parent is stepped down just after the fork. */
    assert_int_equal(child->state->inherited.heap_interval, INTERVAL);
    assert_int_equal(child->state->inherited.flags,
                     PROCESS_ALL_FREES | PROCESS_NO_WAIT_STACKS | PROCESS_NO_SCHED);
}

TEST(a_child_of_a_held_process_that_is_still_loading_is_both)
{
    struct family *family = *state;
    family->parent->settings.is_held = true;
    family->parent->stage = STAGE_LOADING;
    const struct process *child = fork_child(family, 0);
    assert_true(child->state->inherited.flags & PROCESS_HELD);
    assert_int_equal(child->stage, STAGE_LOADING);
}

TEST(a_later_change_is_its_own_processs_alone)
{
    struct family *family = *state;
    const struct process *child = fork_child(family, 0);
    record_list_events(family->list);
    struct process_settings before = family->parent->settings;
    heap_choice_lower_precision(&family->parent->settings, PRECISION_NONE);
    process_announce_changes(family->parent, &before);
    assert_events(family->list, "100/0 heap off over budget");
    assert_int_equal(child->settings.heap_precision, PRECISION_EXACT);
}

static void announce(struct family *family, enum precision precision, bool is_on_trial)
{
    struct process_settings *settings = &family->parent->settings, before = *settings;
    settings->heap_source = heap_choice_first(&family->options.heap);
    settings->is_heap_on_trial = is_on_trial;
    heap_choice_lower_precision(settings, precision);
    process_announce_changes(family->parent, &before);
}

TEST(a_heap_on_trial_is_off_in_the_trace_for_a_child_too)
{
    struct family *family = *state;
    struct record_list *list = family->list;
    announce(family, PRECISION_NONE, false);
    announce(family, PRECISION_EXACT, true);
    FEED(list, alloc_record, record_of(PID, RECORD_ALLOC, 0), 16, .size = 8);
    fork_child(family, 0);
    FEED(list, alloc_record, childs(RECORD_ALLOC, 0), 32, .size = 8);
    announce(family, PRECISION_EXACT, false);
    FEED(list, alloc_record, record_of(PID, RECORD_ALLOC, 0), 48, .size = 8);
    assert_events(list, "100/0 heap off over budget; 200/0 start worker of 100; 200/0 heap off over budget; "
                        "200/0 allocator glibc; 200/200 thread; 100/0 heap exact; 100/100 alloc 48 weighs 8");
}

TEST(a_vfork_child_uses_its_parents_memory_until_its_exec)
{
    struct family *family = *state;
    struct record_list *list = family->list;
    struct process_key key = fork_child(family, TASK_SHARES_VM)->key;
    record_list_events(list);
    for (int turn = 0; turn < 2; turn++) {
        FEED(list, alloc_record, childs(RECORD_ALLOC, 0), 16, .size = 8);
        sideband_add_memory(list->sideband, key, &(struct memory_reading){.resident = 5}, false);
        if (turn == 0)
            FEED(list, task_record, childs(RECORD_EXEC, 0), CHILD, CHILD);
    }
    assert_events(list,
                  "100/200 alloc 16 weighs 8; 200/0 exec; 200/0 allocator glibc; 200/200 alloc 16 weighs 8; "
                  "200/0 resident 5");
}

TEST(what_is_said_of_a_child_that_has_gone_is_not_said_of_the_next_in_its_slot)
{
    struct family *family = *state;
    struct process *first = fork_child(family, 0);
    struct process_key gone = first->key;
    FEED(family->list, task_record, childs(RECORD_THREAD_EXIT, TASK_LAST));
    processes_remove(family->services.processes, first);
    struct process_key next = fork_child(family, 0)->key;
    record_list_events(family->list);
    sideband_add_memory(family->list->sideband, gone, &(struct memory_reading){.resident = 1}, false);
    sideband_add_memory(family->list->sideband, next, &(struct memory_reading){.resident = 2}, false);
    assert_events(family->list, "200/0 resident 2");
}

TEST(a_description_that_is_dated_back_overtakes_what_is_waiting)
{
    struct family *family = *state;
    family->states[CHILD_SLOT].serial = 2;
    struct task_record record = {childs(RECORD_THREAD_START, TASK_FIRST), CHILD, SLOT, .name = "worker"};
    sideband_warn(family->list->sideband, WARN_ONLY, "This happened after the fork.");
    struct process *child = processes_add_child(family->services.processes, family->parent, &record);
    child->settings.allocator = catalog_add_string(family->list->catalog, "jemalloc");
    process_describe(child);
    decoder_add_record(family->list->decoder, &record.record);
    assert_events(family->list, "200/0 start worker of 100; 200/0 heap exact; 200/0 allocator jemalloc; "
                                "200/200 thread; 0/0 warning");
}

#define WITH_FAMILY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_FAMILY(a_child_starts_as_its_parent_is_traced),
        WITH_FAMILY(a_child_lacks_what_the_budget_took_from_its_parent_and_the_trace_says_so),
        WITH_FAMILY(a_child_of_a_held_process_that_is_still_loading_is_both),
        WITH_FAMILY(a_later_change_is_its_own_processs_alone),
        WITH_FAMILY(a_heap_on_trial_is_off_in_the_trace_for_a_child_too),
        WITH_FAMILY(a_vfork_child_uses_its_parents_memory_until_its_exec),
        WITH_FAMILY(what_is_said_of_a_child_that_has_gone_is_not_said_of_the_next_in_its_slot),
        WITH_FAMILY(a_description_that_is_dated_back_overtakes_what_is_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
