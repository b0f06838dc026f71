#include "selftest/checks.h"

#include <inttypes.h>
#include <unistd.h>

#include "selftest/workload.h"

static int expect_between(const char *what, uint64_t found, uint64_t least, uint64_t most)
{
    if (found >= least && found <= most)
        return 0;
    if (least == most)
        return fail(-ERANGE, "%s: %" PRIu64 ", expected %" PRIu64, what, found, least);
    return fail(-ERANGE, "%s: %" PRIu64 ", expected %" PRIu64 " to %" PRIu64, what, found, least, most);
}

static int expect(const char *what, uint64_t found, uint64_t expected)
{
    return expect_between(what, found, expected, expected);
}

static int find_kind(const struct results *results, const char *name, const struct step_kind **found)
{
    vector_for_each(kind, &results->kinds) {
        *found = *kind;
        if (strcmp((*kind)->name, name) == 0)
            return 0;
    }
    return fail(-ENOENT, "no step '%s' was seen", name);
}

static int find_figure(const struct results *results, const char *name, uint64_t *figure)
{
    vector_for_each(plan, &results->plans) {
        *figure = plan->arena_bytes;
        if (strcmp(catalog_string(results->catalog, plan->name), name) == 0)
            return 0;
    }
    return fail(-ENOENT, "the marker that carries '%s' was not seen", name);
}

static int check_whole(const struct results *results)
{
    TRY(expect("lost events", coverage_lost_events(results->quality.coverage), 0));
    TRY(expect("processes", results->processes.count, 1));
    TRY(expect("threads", results->threads.count, 2));
    /* A starved machine can leave a gap at the start. The workload waits that out, as the other checks show.
     */
    if (results->quality.complete && results->quality.extents[TRACED_HEAP].is_measured &&
        (results->quality.exact || results->quality.coverage->gaps))
        return 0;
    return fail(-EIO, "the trace is not %s. %s", results->quality.complete ? "exact" : "complete",
                results->quality.warnings.count ? results->quality.warnings.items[0] : "");
}

static int check_heap(const struct results *results)
{
    const struct step_kind *heap;
    TRY(find_kind(results, SELFTEST_HEAP, &heap));
    uint64_t rounds = SELFTEST_ROUNDS;
    uint64_t bytes =
        SELFTEST_MALLOC_BYTES + SELFTEST_REALLOC_BYTES + SELFTEST_ALIGNED_BYTES + SELFTEST_CALLOC_BYTES;
    TRY(expect("allocations", (uint64_t)heap->heap.allocations, rounds * 4));
    TRY(expect("allocated bytes", heap->heap.allocated_bytes, rounds * bytes));
    return expect("live bytes", heap->heap.live_bytes, rounds * SELFTEST_CALLOC_BYTES);
}

static int check_marked_steps(const struct results *results)
{
    const struct step_kind *outer, *inner;
    TRY(find_kind(results, SELFTEST_OUTER, &outer));
    TRY(find_kind(results, SELFTEST_INNER, &inner));
    uint64_t inner_count = (uint64_t)SELFTEST_ROUNDS * SELFTEST_INNER_PER_OUTER;
    TRY(expect("outer steps", outer->count, SELFTEST_ROUNDS));
    TRY(expect("inner steps", inner->count, inner_count));
    TRY(expect("bytes of the outer steps", outer->heap.allocated_bytes, 0));
    TRY(expect("bytes of the inner steps", inner->heap.allocated_bytes, inner_count));
    return expect_between("ns in the inner steps", times_wall(&inner->times), 0, times_wall(&outer->times));
}

static int check_function_steps(const struct results *results)
{
    const struct step_kind *called;
    TRY(find_kind(results, SELFTEST_STEP_FUNCTION, &called));
    TRY(expect("calls", called->count, SELFTEST_ROUNDS));
    return expect("abnormal ends", called->abnormal, 0);
}

/* BPF reads the workload's clock by another route, which can differ slightly while NTP adjusts its rate. */
static int expect_ns(const char *what, uint64_t found, uint64_t least, uint64_t most)
{
    return expect_between(what, found, least - least / 1000, most + most / 1000);
}

static int check_step_time(const struct results *results)
{
    const struct step_kind *race;
    uint64_t inside, outside;
    TRY(find_kind(results, SELFTEST_RACE, &race));
    TRY(find_figure(results, SELFTEST_RACE_INSIDE, &inside));
    TRY(find_figure(results, SELFTEST_RACE_OUTSIDE, &outside));
    return expect_ns("ns in the step", times_wall(&race->times), inside, outside);
}

static int check_blocked_time(const struct results *results)
{
    const struct step_kind *wait;
    uint64_t blocked;
    TRY(find_kind(results, SELFTEST_WAIT, &wait));
    TRY(find_figure(results, SELFTEST_WAIT_BLOCKED, &blocked));
    TRY(expect_ns("ns blocked in a read", wait->times.blocked, blocked, times_wall(&wait->times)));
    return expect_ns("ns blocked on a pipe", results->threads.items[0]->blocked_by_reason[WAIT_PIPE], blocked,
                     times_wall(&wait->times));
}

/* The two threads share one CPU, so while one is known to have had it, the other cannot have. */
static int check_scheduler(const struct results *results)
{
    TRY(check_blocked_time(results));
    const struct step_kind *race;
    uint64_t own, rival, waits;
    TRY(find_kind(results, SELFTEST_RACE, &race));
    TRY(find_figure(results, SELFTEST_RACE_OWN, &own));
    TRY(find_figure(results, SELFTEST_RACE_RIVAL, &rival));
    TRY(find_figure(results, SELFTEST_RACE_WAITS, &waits));
    uint64_t wall = times_wall(&race->times), blocked = race->times.blocked;
    TRY(expect_ns("ns on CPU in a loop", race->times.on_cpu, own, wall - MIN(rival, wall)));
    TRY(expect_ns("ns runnable behind a rival", race->times.runnable, rival - MIN(blocked, rival), wall));
    /* The loop does not block, unless the kernel has to read one of its pages again. */
    return waits ? 0 : expect("ns blocked in a loop", blocked - race->times.stopped, 0);
}

/* A late timer loses samples, so time sets no lower bound. The two more are those due at the step's ends. */
static int check_sampler(const struct results *results)
{
    const struct step_kind *sampled;
    TRY(find_kind(results, SELFTEST_SAMPLED, &sampled));
    return expect_between("samples in a loop", sampled->samples, SELFTEST_SAMPLES,
                          times_wall(&sampled->times) / results->info->sample_period_ns + 2);
}

static int find_deep_stack(const struct results *results, stack_id *stack)
{
    const struct step_kind *deep;
    TRY(find_kind(results, SELFTEST_DEEP, &deep));
    vector_for_each(site, &results->heap.sites) {
        *stack = site->origin.stack;
        if (site->origin.kind == deep->index)
            return 0;
    }
    return fail(-ENOENT, "the allocation under the recursion was not seen");
}

/* By address, so that it holds for a stripped binary. */
static int check_unwinding(const struct results *results)
{
    stack_id id;
    TRY(find_deep_stack(results, &id));
    struct stack stack = catalog_stack(results->catalog, id);
    uint32_t recursions = 0;
    while (recursions + 1 < stack.depth && stack.locations[recursions + 1] == stack.locations[1])
        recursions++;
    TRY(expect("recursive calls on the stack", recursions, SELFTEST_DEPTH));
    return stack.truncated ? fail(-ERANGE, "the stack stops after %u frames", stack.depth) : 0;
}

static int check_names(const struct results *results)
{
    stack_id stack;
    TRY(find_deep_stack(results, &stack));
    uint64_t named = 0;
    for (struct frame_cursor frame = {0}; catalog_next_frame(results->catalog, stack, &frame);)
        named += strcmp(frame.function, SELFTEST_DEEP_FUNCTION) == 0;
    return expect("frames named " SELFTEST_DEEP_FUNCTION, named, SELFTEST_DEPTH + 1);
}

static int check_memory(const struct results *results)
{
    if (!results->processes.count || !results->processes.items[0]->has_memory)
        return fail(-ENOENT, "there is no memory reading");
    const struct memory_reading *memory = &results->processes.items[0]->last.memory;
    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE), page_kib = page_size >> 10;
    /* The kernel gathers its counts of resident pages in batches, for each CPU or thread. */
    uint64_t lag = 256 * page_kib + SELFTEST_TOUCHED_KIB / 8;
    const struct {
        const char *status_field;
        uint64_t found, tolerance;
    } fields[] = {
        {"VmPeak", memory->peak},         {"VmSize", memory->size},
        {"VmRSS", memory->resident, lag}, {"VmHWM", memory->high_water_mark, lag},
        {"VmExe", memory->text},          {"VmLib", memory->library},
        {"VmData", memory->heap},         {"VmLck", memory->locked},
        {"VmStk", memory->stack},         {"VmPTE", memory->pte, 4 * page_kib},
    };
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        uint64_t own, tolerance = fields[i].tolerance;
        TRY(find_figure(results, fields[i].status_field, &own));
        TRY(expect_between(fields[i].status_field, fields[i].found, own - MIN(own, tolerance),
                           own + tolerance));
    }
    return expect("page size", memory->pagesize, page_size);
}

const struct selftest_check selftest_checks[] = {
    {"recording", false, check_whole},
    {"heap", false, check_heap},
    {"steps_markers", false, check_marked_steps},
    {"steps_functions", true, check_function_steps},
    {"steps_time", false, check_step_time},
    {"scheduler", false, check_scheduler},
    {"sampler", false, check_sampler},
    {"unwinding", false, check_unwinding},
    {"symbols", true, check_names},
    {"memory_fields", false, check_memory},
    {0},
};
