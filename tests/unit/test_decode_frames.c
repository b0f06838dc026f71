/* How an interpreter's frames become steps, as abi/frame_steps.h describes. */
#include "abi/frame_steps.h"
#include "abi/step_reports.h"
#include "record_list.h"

enum site {
    ENTER,
    LEAVE,
    MARKER_BEGIN,
    MARKER_END,
    NATIVE_ENTRY,
    NATIVE_EXIT
};

enum {
    MAIN = PID,
    WORKER = PID + 1,
    TOP = 1 << 30,
    /* Frames, with their flags. */
    FUNCTION = 0x100 | FRAME_AT_EDGE,
    OTHER_FUNCTION = 0x200 | FRAME_AT_EDGE,
    TASK = 0x300 | FRAME_SUSPENDS,
    OTHER_TASK = 0x400 | FRAME_SUSPENDS,
    EDGE = FRAME_AT_EDGE
};

static struct process_key start(struct record_list *list, enum arrival arrival)
{
    const struct probe probes[] = {
        [ENTER] = {.name = "py", .role = ROLE_FRAME_ENTER, .site.group = GROUP_FIRST_STEP},
        [LEAVE] = {.name = "py", .role = ROLE_FRAME_LEAVE, .site.group = GROUP_FIRST_STEP},
        [MARKER_BEGIN] = {.name = "marker", .role = ROLE_MARKER_BEGIN, .site.group = GROUP_MARKERS},
        [MARKER_END] = {.name = "marker", .role = ROLE_MARKER_END, .site.group = GROUP_MARKERS},
        [NATIVE_ENTRY] = {.name = "c", .role = ROLE_FUNCTION_BEGIN, .site.group = GROUP_FIRST_STEP + 1},
        [NATIVE_EXIT] = {.name = "c", .role = ROLE_FUNCTION_END, .site.group = GROUP_FIRST_STEP + 1},
    };
    memcpy(list->probes, probes, sizeof(probes));
    return record_list_start_process(list, arrival, 2);
}

static void hit_on(struct record_list *list, uint32_t tid, enum site site, uint64_t frame)
{
    FEED(list, report_record, record_of(tid, RECORD_REPORT, site <= LEAVE ? REPORT_FROM_HOOK : 0), site,
         .sp = TOP - (site <= LEAVE ? 100 : 200), .stack_top = TOP, .values[FRAME_KEY_OPERAND] = frame);
}

static void hit(struct record_list *list, enum site site, uint64_t frame)
{
    hit_on(list, MAIN, site, frame);
}

static void run_until_it_awaits(struct record_list *list, uint64_t frame)
{
    hit(list, ENTER, frame | EDGE);
    hit(list, LEAVE, frame);
    record_list_events(list);
}

TEST(functions_nest_with_native_steps_and_an_exception_is_abnormal)
{
    start(*state, ARRIVAL_FORKED);
    hit(*state, ENTER, FUNCTION);
    hit(*state, NATIVE_ENTRY, 0);
    hit(*state, NATIVE_EXIT, 0);
    hit(*state, ENTER, OTHER_FUNCTION);
    hit(*state, LEAVE, OTHER_FUNCTION | FRAME_RAISED);
    hit(*state, LEAVE, FUNCTION);
    assert_events(*state, "100/100 begin py#1; 100/100 begin c#2; 100/100 returned c#2; 100/100 begin py#3; "
                          "100/100 abnormal py#3; 100/100 returned py#1");
}

TEST(ends_that_cross_pair_by_their_keys_and_say_so)
{
    start(*state, ARRIVAL_FORKED);
    hit(*state, ENTER, FUNCTION);
    hit(*state, ENTER, OTHER_FUNCTION);
    hit(*state, LEAVE, FUNCTION);
    hit(*state, LEAVE, OTHER_FUNCTION);
    const char *events = record_list_events(*state);
    assert_non_null(strstr(events, "steps are wrong"));
    assert_true(strstr(events, "returned py#1") &&
                strstr(events, "returned py#1") < strstr(events, "returned py#2"));
}

TEST(a_coroutine_takes_its_open_markers_along_to_another_thread)
{
    start(*state, ARRIVAL_FORKED);
    for (uint64_t task = TASK; task <= OTHER_TASK; task += OTHER_TASK - TASK) {
        hit(*state, ENTER, task | EDGE);
        hit(*state, MARKER_BEGIN, 0);
        hit(*state, LEAVE, task);
    }
    assert_events(*state,
                  "100/100 begin py#1; 100/100 begin marker#2; 100/100 suspend #2; 100/100 suspend #1; "
                  "100/100 begin py#3; 100/100 begin marker#4; 100/100 suspend #4; 100/100 suspend #3");
    hit_on(*state, WORKER, ENTER, TASK);
    hit_on(*state, WORKER, MARKER_END, 0);
    hit_on(*state, WORKER, LEAVE, TASK | EDGE);
    assert_events(*state,
                  "100/101 resume #1; 100/101 resume #2; 100/101 returned marker#2; 100/101 returned py#1");
}

TEST(an_inner_coroutine_may_be_resumed_without_its_outer)
{
    start(*state, ARRIVAL_FORKED);
    hit(*state, ENTER, TASK | EDGE);
    run_until_it_awaits(*state, OTHER_TASK);
    hit(*state, LEAVE, TASK);
    hit(*state, ENTER, OTHER_TASK);
    hit(*state, LEAVE, OTHER_TASK | EDGE | FRAME_RAISED);
    hit(*state, ENTER, TASK);
    hit(*state, LEAVE, TASK | EDGE);
    assert_events(*state, "100/100 suspend #1; 100/100 resume #2; 100/100 abnormal py#2; 100/100 resume #1; "
                          "100/100 returned py#1");
}

TEST(a_dropped_coroutine_ends_when_its_frame_is_used_again)
{
    start(*state, ARRIVAL_FORKED);
    run_until_it_awaits(*state, TASK);
    hit(*state, ENTER, TASK | EDGE);
    assert_events(*state, "100/100 abnormal py#1; 100/100 begin py#2");
}

TEST(a_frame_from_before_the_trace_counts_once)
{
    start(*state, ARRIVAL_ADOPTED);
    hit(*state, LEAVE, TASK);
    hit(*state, ENTER, TASK);
    hit(*state, LEAVE, TASK);
    hit(*state, ENTER, TASK);
    hit(*state, LEAVE, TASK | EDGE);
    hit(*state, LEAVE, FUNCTION);
    assert_events(*state, "100/100 begin py#1; 100/100 suspend #1; 100/100 resume #1; 100/100 unopened py#1; "
                          "100/100 unopened py#0");
}

TEST(a_child_leaves_the_frames_that_it_inherits_to_its_parent)
{
    start(*state, ARRIVAL_FORKED);
    hit(*state, LEAVE, FUNCTION);
    hit(*state, ENTER, TASK);
    hit(*state, LEAVE, TASK | EDGE);
    assert_events(*state, "");
}

TEST(a_lost_resume_does_not_lose_the_step)
{
    start(*state, ARRIVAL_FORKED);
    run_until_it_awaits(*state, TASK);
    hit(*state, LEAVE, TASK | EDGE);
    assert_events(*state, "100/100 resume #1; 100/100 returned py#1");
}

TEST(a_dropped_group_cuts_its_suspended_steps_and_does_not_count_them_again)
{
    struct record_list *list = *state;
    struct process_key key = start(list, ARRIVAL_ADOPTED);
    run_until_it_awaits(list, TASK);
    sideband_add_group_change(list->sideband, key, GROUP_FIRST_STEP, true);
    sideband_add_group_change(list->sideband, key, GROUP_FIRST_STEP, false);
    assert_events(list, "100/100 cut py#1");
    hit(list, ENTER, TASK);
    hit(list, LEAVE, TASK | EDGE);
    assert_events(list, "");
}

TEST(a_suspended_step_outlives_its_thread_but_not_its_process)
{
    struct record_list *list = *state;
    start(list, ARRIVAL_FORKED);
    run_until_it_awaits(list, TASK);
    FEED(list, task_record, record_of(MAIN, RECORD_THREAD_EXIT, 0));
    assert_events(list, "100/100 thread exit");
    FEED(list, task_record, record_of(WORKER, RECORD_THREAD_EXIT, 0));
    assert_non_null(strstr(record_list_events(list), "cut py#1"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_RECORD_LIST(functions_nest_with_native_steps_and_an_exception_is_abnormal),
        WITH_RECORD_LIST(ends_that_cross_pair_by_their_keys_and_say_so),
        WITH_RECORD_LIST(a_coroutine_takes_its_open_markers_along_to_another_thread),
        WITH_RECORD_LIST(an_inner_coroutine_may_be_resumed_without_its_outer),
        WITH_RECORD_LIST(a_dropped_coroutine_ends_when_its_frame_is_used_again),
        WITH_RECORD_LIST(a_frame_from_before_the_trace_counts_once),
        WITH_RECORD_LIST(a_child_leaves_the_frames_that_it_inherits_to_its_parent),
        WITH_RECORD_LIST(a_lost_resume_does_not_lose_the_step),
        WITH_RECORD_LIST(a_dropped_group_cuts_its_suspended_steps_and_does_not_count_them_again),
        WITH_RECORD_LIST(a_suspended_step_outlives_its_thread_but_not_its_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
