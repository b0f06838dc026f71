/*
 * Each seed makes up one run of a program and records it twice: whole, and with random drops, returns, losses
 * and gaps. The whole trace gives the true figures. Every figure of the other must then be true, or null, or
 * marked.
 */
#include "figures/metrics.h"
#include "figures/trust.h"
#include "report/diff/diff.h"
#include "report/gate/gate.h"
#include "report/top/table.h"
#include "scenario.h"
#include "unit.h"

enum {
    SEEDS = 300,
    ACTIONS = 60,
    ACTION_NS = 4 * MS, /* the most that one takes */
    MAX_PROCESSES = 4,
    FIRST_PID = 10,
    ADDRESSES = 8,
    SOURCES = 2
};

static const char *const sources[SOURCES] = {"parse", "handle"};

struct made_up_process {
    uint64_t start, end;                  /* `end` is 0 while it runs */
    uint64_t heap_end;                    /* when its heap was dropped, or 0 while it is on */
    uint64_t first_heap_end, heap_return; /* when it was first dropped, and when it first came back */
    bool has_sched, has_source[SOURCES];
    bool is_live[ADDRESSES];
};

struct run {
    unsigned random;
    struct scenario *whole, *seen;
    struct made_up_process processes[MAX_PROCESSES], *current;
    size_t process_count;
    uint64_t now, serial;
    bool drops, resumes, loses, has_gaps; /* which troubles this run may have */
    bool is_in_gap, has_stopped;
};

static unsigned draw(struct run *run, unsigned count)
{
    return (unsigned)rand_r(&run->random) % count;
}

static void send(const struct run *run, struct scenario *scenario, struct event event)
{
    scenario->now = run->now;
    scenario->pid = scenario->tid = FIRST_PID + (uint32_t)(run->current - run->processes);
    scenario_emit(scenario, event);
}

/* The two catalogs get the same strings in the same order, so an id serves both. */
static string_id name(const struct run *run, const char *text)
{
    text_id(run->seen, text);
    return text_id(run->whole, text);
}

static void tell(const struct run *run, struct event event)
{
    if (!run->has_stopped)
        send(run, run->seen, event);
}

static void happen(const struct run *run, struct event event, bool is_seen)
{
    send(run, run->whole, event);
    if (is_seen)
        tell(run, event);
}

static bool survives_ring(struct run *run, enum loss_cause cause)
{
    if (!run->loses || draw(run, 40))
        return true;
    tell(run, (struct event){.type = EVENT_LOSS, .loss = {1, cause}});
    return false;
}

static void drop_heap(const struct run *run)
{
    run->current->heap_end = run->now;
    run->current->first_heap_end = run->current->first_heap_end ?: run->now;
    tell(run, (struct event){.type = EVENT_HEAP_MODE, .heap_mode = {0, HEAP_OFF, true}});
}

static void drop_sched(const struct run *run)
{
    run->current->has_sched = false;
    tell(run, (struct event){.type = EVENT_SCHED_END});
}

static void drop_source(const struct run *run, unsigned source)
{
    run->current->has_source[source] = false;
    tell(run, (struct event){.type = EVENT_STEPS_END, .source.name = name(run, sources[source])});
}

/* A child inherits what its parent has lost. */
static void start(struct run *run, struct made_up_process parent)
{
    run->current = &run->processes[run->process_count++];
    *run->current = (struct made_up_process){run->now, .has_sched = true, .has_source = {true, true}};
    happen(run, (struct event){.type = EVENT_PROCESS_START, .process.name = name(run, "app")}, true);
    happen(run, (struct event){.type = EVENT_HEAP_MODE, .heap_mode.mode = HEAP_EXACT}, !parent.heap_end);
    happen(run, (struct event){.type = EVENT_ALLOCATOR, .process.name = name(run, "glibc")}, true);
    if (parent.heap_end)
        drop_heap(run);
    if (!parent.has_sched)
        drop_sched(run);
    for (unsigned source = 0; source < SOURCES; source++)
        if (!parent.has_source[source])
            drop_source(run, source);
    happen(run, (struct event){.type = EVENT_THREAD_START}, true);
}

static void touch_heap(struct run *run)
{
    unsigned index = draw(run, ADDRESSES);
    uint64_t size = 1 + draw(run, 5000);
    bool *is_live = &run->current->is_live[index];
    run->now += 1 + draw(run, 1000);
    happen(run,
           (struct event){.type = *is_live ? EVENT_FREE : EVENT_ALLOC, .heap = {16 + 16 * index, size, size}},
           !run->current->heap_end && !run->is_in_gap && survives_ring(run, LOSS_HEAP_RING));
    *is_live = !*is_live;
    run->now++;
}

static void wait_a_while(struct run *run)
{
    const struct event events[] = {{.type = EVENT_SWITCH_OUT, .sched.state = THREAD_BLOCKED},
                                   {.type = EVENT_WAKE},
                                   {.type = EVENT_SWITCH_IN}};
    for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
        run->now += 1 + draw(run, MS);
        happen(run, events[i], run->current->has_sched && survives_ring(run, LOSS_SCHED_RING));
    }
}

static void maybe_resume(struct run *run)
{
    struct made_up_process *process = run->current;
    unsigned choice = run->resumes && !run->is_in_gap ? draw(run, 12) : UINT32_MAX;
    if (choice < SOURCES && !process->has_source[choice]) {
        process->has_source[choice] = true;
        tell(run, (struct event){.type = EVENT_RESUMED,
                                 .over_budget = {.source = name(run, sources[choice]), .cut = CUT_STEPS}});
    } else if (choice == SOURCES && !process->has_sched) {
        process->has_sched = true;
        tell(run, (struct event){.type = EVENT_RESUMED, .over_budget.cut = CUT_SCHED});
    } else if (choice == SOURCES + 1 && process->heap_end) {
        process->heap_end = 0;
        process->heap_return = process->heap_return ?: run->now;
        tell(run, (struct event){.type = EVENT_HEAP_MODE, .heap_mode.mode = HEAP_EXACT});
    }
}

static void maybe_drop(struct run *run, const struct event *open_step)
{
    run->now++;
    maybe_resume(run);
    unsigned choice = run->drops && !run->is_in_gap ? draw(run, 60) : UINT32_MAX;
    run->now++;
    if (choice < SOURCES && run->current->has_source[choice]) {
        if (open_step && open_step->step.source == name(run, sources[choice]))
            tell(run, (struct event){.type = EVENT_STEP_END,
                                     .step = {open_step->step.serial, .ending = STEP_CUT}});
        drop_source(run, choice);
    } else if (choice == SOURCES && run->current->has_sched) {
        drop_sched(run);
    } else if (choice < SOURCES + 3 && !run->current->heap_end) {
        drop_heap(run);
    }
}

static void do_step(struct run *run)
{
    unsigned source = draw(run, SOURCES);
    string_id id = name(run, sources[source]);
    struct event begin = {.type = EVENT_STEP_BEGIN,
                          .step = {++run->serial, .resident_kib = 1, .kind = id, .source = id}};
    happen(run, begin,
           run->current->has_source[source] && !run->is_in_gap && survives_ring(run, LOSS_STEP_RING));
    touch_heap(run);
    maybe_drop(run, &begin);
    wait_a_while(run);
    touch_heap(run);
    happen(run,
           (struct event){.type = EVENT_STEP_END, .step = {run->serial, .page_faults = 2, .resident_kib = 5}},
           run->current->has_source[source] && !run->is_in_gap);
}

static void act(struct run *run)
{
    run->current = &run->processes[draw(run, (unsigned)run->process_count)];
    if (run->current->end)
        return;
    uint64_t began = ++run->now;
    unsigned choice = draw(run, 24);
    run->is_in_gap = run->has_gaps && choice > 1 && !draw(run, 25);
    if (choice == 0 && run->process_count < MAX_PROCESSES) {
        start(run, *run->current);
    } else if (choice == 1 && run->current != run->processes) {
        happen(run, (struct event){.type = EVENT_PROCESS_EXIT}, true);
        run->current->end = run->now;
    } else if (choice < 8) {
        touch_heap(run);
        maybe_drop(run, NULL);
    } else {
        do_step(run);
    }
    if (run->is_in_gap)
        tell(run, (struct event){.type = EVENT_GAP, .interval.duration = run->now - began});
    run->is_in_gap = false;
}

static void end(struct run *run, struct scenario *scenario, enum end_reason reason)
{
    scenario->now = run->now;
    scenario->pid = scenario->tid = 0;
    EMIT(scenario, END, .end.reason = reason);
    assert_int_equal(track_finish(scenario->track), 0);
}

/* With `stop_after`, the second recording ends after that many actions, as under -d. */
static struct run record_twice(unsigned seed, const struct filter *filter, unsigned stop_after)
{
    const struct trace_info info = {.sched_period = 1, .heap_mode = HEAP_EXACT, .launched = true};
    struct run run = {seed,
                      scenario_create_empty(&(struct scenario_options){filter}, info),
                      scenario_create_empty(&(struct scenario_options){filter}, info),
                      .drops = seed % 8 != 0,
                      .resumes = seed % 3 == 0,
                      .loses = seed % 8 == 1,
                      .has_gaps = seed % 8 == 2};
    start(&run, (struct made_up_process){.has_sched = true, .has_source = {true, true}});
    for (unsigned source = 0; source < SOURCES; source++)
        happen(&run, (struct event){.type = EVENT_STEP_SOURCE, .source.name = name(&run, sources[source])},
               true);
    for (unsigned action = 1; action <= ACTIONS; action++) {
        act(&run);
        if (action == stop_after)
            end(&run, run.seen, END_DURATION);
        run.has_stopped |= action == stop_after;
    }
    run.now++;
    end(&run, run.whole, END_TARGET_EXITED);
    if (!run.has_stopped)
        end(&run, run.seen, END_TARGET_EXITED);
    return run;
}

static void run_deinit(struct run *run)
{
    scenario_destroy(run->whole);
    scenario_destroy(run->seen);
}

static struct filter random_filter(unsigned seed)
{
    struct run dice = {~seed};
    struct filter filter = {0};
    const unsigned usual_length = ACTIONS * ACTION_NS / 4;
    if (draw(&dice, 2))
        filter.since = draw(&dice, usual_length);
    if (!draw(&dice, 3))
        filter.until = filter.since + 1 + draw(&dice, usual_length);
    if (!draw(&dice, 4))
        vector_push(&filter.pids, FIRST_PID + draw(&dice, 2));
    if (!draw(&dice, 6))
        vector_push(&filter.threads, xasprintf("%u", FIRST_PID + draw(&dice, 2)));
    if (!draw(&dice, 4))
        vector_push(&filter.steps, xstrdup(sources[draw(&dice, SOURCES)]));
    return filter;
}

DEFINE_GUARD(json_object *, json_object_put)

/* What became of the figures, to show that every branch was taken. */
struct tally {
    unsigned true_ones, nulls, marked, holed;
};

static json_object *member(json_object *object, const char *key)
{
    return object ? json_object_object_get(object, key) : NULL;
}

static json_object *report_of(const struct scenario *scenario)
{
    AUTO_FREE char *text = CAPTURE(report_json(out, scenario->summary));
    return json_tokener_parse(text);
}

static bool has_holes(json_object *report)
{
    json_object *quality = member(report, "quality");
    return json_object_get_int(member(quality, "lost_events")) ||
           json_object_get_int(member(quality, "gaps"));
}

static void compare_object(struct tally *tally, json_object *truth, json_object *shown, bool is_holed)
{
    static const char *const keys[] = {"allocations", "allocated_bytes", "live_bytes",     "peak_bytes",
                                       "frees",       "count",           "p99_ns",         "max_ns",
                                       "on_cpu_ns",   "blocked_ns",      "runnable_p99_ns"};
    for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
        json_object *figure = member(shown, keys[i]), *true_figure = member(truth, keys[i]);
        if (!figure)
            tally->nulls += true_figure != NULL;
        else if (json_object_equal(figure, true_figure))
            tally->true_ones++;
        else if (member(shown, "partial"))
            tally->marked++;
        else if (is_holed)
            tally->holed++;
        else
            fail_msg("%s is %s in %s", keys[i], json_object_to_json_string(true_figure),
                     json_object_to_json_string(shown));
    }
}

static void compare_list(struct tally *tally, json_object *truth, json_object *shown, const char *list,
                         const char *key)
{
    for (size_t i = 0; i < json_object_array_length(member(shown, list)); i++) {
        json_object *item = json_object_array_get_idx(member(shown, list), i), *true_item = NULL;
        for (size_t j = 0; j < json_object_array_length(member(truth, list)); j++)
            if (json_object_equal(member(json_object_array_get_idx(member(truth, list), j), key),
                                  member(item, key)))
                true_item = json_object_array_get_idx(member(truth, list), j);
        compare_object(tally, true_item, item, has_holes(shown));
    }
}

/* By construction, and so whatever the analysis makes of the events. */
static bool was_heap_ever_on(const struct run *run, const struct filter *filter)
{
    for (size_t i = 0; i < run->process_count; i++) {
        const struct made_up_process *process = &run->processes[i];
        uint32_t pid = FIRST_PID + (uint32_t)i;
        bool has_returned = process->heap_return && (!filter->until || process->heap_return <= filter->until);
        uint64_t end = (has_returned ? 0 : process->first_heap_end) ?: process->end ?: run->now;
        if (filter_selects_pid(filter, pid) && filter_selects_thread(filter, pid, "app") &&
            MAX(process->start, filter->since) < MIN(end, filter->until ?: end))
            return true;
    }
    return false;
}

static void check_report(struct tally *tally, const struct run *run, const struct filter *filter)
{
    GUARD(json_object_put) json_object *truth = report_of(run->whole);
    GUARD(json_object_put) json_object *shown = report_of(run->seen);
    struct tally before = *tally;
    compare_object(tally, member(truth, "heap"), member(shown, "heap"), has_holes(shown));
    compare_list(tally, truth, shown, "steps", "kind");
    compare_list(tally, truth, shown, "processes", "pid");
    compare_list(tally, truth, shown, "threads", "tid");
    if (!was_heap_ever_on(run, filter))
        assert_null(member(member(shown, "heap"), "live_bytes"));
    AUTO_FREE char *first_line = trust_sentence(run->seen->results);
    if (tally->marked + tally->holed > before.marked + before.holed)
        assert_null(strstr(first_line, "Exact"));
}

static void check_top(const struct run *run, enum top_pane pane)
{
    struct top_table tables[2];
    for (int i = 0; i < 2; i++) {
        top_table_init(&tables[i], pane);
        top_table_update(&tables[i], (i ? run->seen : run->whole)->results, run->now);
    }
    vector_for_each(row, &tables[1].rows) {
        AUTO_FREE char *label = top_row_name(pane, run->seen->results, row->key, 0);
        vector_for_each(truth, &tables[0].rows) {
            AUTO_FREE char *true_label = top_row_name(pane, run->whole->results, truth->key, 0);
            for (int i = 0; i < tables[0].column_count && strcmp(label, true_label) == 0; i++)
                if (!isnan(row->values[i]) && row->values[i] != truth->values[i] && !(row->partial >> i & 1))
                    fail_msg("%s of %s is %f, not %f", tables[0].columns[i].heading, label, truth->values[i],
                             row->values[i]);
        }
    }
    top_table_deinit(&tables[0]);
    top_table_deinit(&tables[1]);
}

/* The two traces are of one run, so any change between them is an artefact. */
static void assert_no_change(json_object *value)
{
    if (json_object_is_type(value, json_type_array)) {
        for (size_t i = 0; i < json_object_array_length(value); i++)
            assert_no_change(json_object_array_get_idx(value, i));
    } else if (json_object_is_type(value, json_type_object)) {
        assert_int_equal(json_object_get_int64(member(value, "change")), 0);
        json_object_object_foreach(value, key, inner)
            if (strcmp(key, "quality") != 0)
                assert_no_change(inner);
    }
}

TEST(no_output_gives_a_figure_outside_its_coverage)
{
    struct tally tally = {0};
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        AUTO(filter_deinit) struct filter filter = random_filter(seed);
        AUTO(run_deinit) struct run run = record_twice(seed, &filter, 0);
        check_report(&tally, &run, &filter);
        if (run.loses || run.has_gaps)
            continue;
        check_top(&run, TOP_STEPS);
        check_top(&run, TOP_THREADS);
        AUTO_FREE char *text = CAPTURE(diff_json(out, run.whole->results, run.seen->results));
        GUARD(json_object_put) json_object *changes = json_tokener_parse(text);
        assert_no_change(changes);
    }
    assert_true(tally.true_ones > SEEDS && tally.nulls > SEEDS && tally.marked > SEEDS && tally.holed > 10);
}

static enum verdict verdict_on(const struct results *results, const struct step_kind *kind,
                               const struct metric *metric, double limit)
{
    GUARD(gate_destroy) struct gate *gate = gate_create();
    AUTO_FREE char *budget =
        xasprintf("%s%s%s=%.0f", kind ? kind->name : "", kind ? ":" : "", metric->name, limit);
    assert_int_equal(gate_add_budget(gate, budget, false), 0);
    enum verdict verdict;
    free(CAPTURE(verdict = gate_check(out, gate, NULL, results)));
    return verdict;
}

static void check_budgets(unsigned *verdicts, const struct run *run, const struct step_kind *kind)
{
    for (const struct metric *metric = kind ? step_metrics : trace_metrics; metric->name; metric++) {
        double truth = metric_figure(metric, run->whole->results, kind).value;
        if (!(truth >= 1))
            continue;
        enum verdict verdict = verdict_on(run->seen->results, kind, metric, truth - 1);
        assert_int_not_equal(verdict, VERDICT_WITHIN);
        verdicts[verdict]++;
        verdict = verdict_on(run->seen->results, kind, metric, truth);
        if (!run->drops && !run->has_stopped)
            assert_int_equal(verdict, VERDICT_WITHIN);
        verdicts[verdict]++;
    }
}

TEST(check_never_passes_a_trace_whose_full_version_is_over_budget)
{
    unsigned verdicts[VERDICT_COMMAND_FAILED + 1] = {0};
    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        AUTO(run_deinit) struct run run = record_twice(seed, NULL, seed % 5 ? 0 : seed % ACTIONS);
        check_budgets(verdicts, &run, NULL);
        vector_for_each(kind, &run.whole->results->kinds)
            check_budgets(verdicts, &run, *kind);
    }
    for (enum verdict verdict = VERDICT_WITHIN; verdict <= VERDICT_UNMEASURED; verdict++)
        assert_true(verdicts[verdict] > SEEDS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_output_gives_a_figure_outside_its_coverage),
        cmocka_unit_test(check_never_passes_a_trace_whose_full_version_is_over_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
