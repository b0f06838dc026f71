/* The speed and memory of track and summary together. Each case runs in a process of its own, so that its
 * peak is its own. */
#include "summary/summary.h"

#include <sys/resource.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/table.h"

enum {
    BATCH = 512,
    STACKS = 2000,
    CHURNING_BLOCKS = 100000
};

/* Each allocation is followed by the free of a block picked at random from those that are live. */
static struct event churn(uint64_t index)
{
    uint64_t random = hash_mix(index / 2), address = 0x10000 + random % CHURNING_BLOCKS * 48;
    if (index % 2 == 0)
        return (struct event){.type = EVENT_FREE, .heap = {address}};
    return (struct event){.type = EVENT_ALLOC,
                          .heap = {address, 32, 32, 1 + (stack_id)(random >> 40) % STACKS}};
}

static struct event growth(uint64_t index)
{
    return (struct event){.type = EVENT_ALLOC, .heap = {0x10000 + index * 32, 16, 16, 1}};
}

static struct event steps(uint64_t index)
{
    static const enum event_type types[] = {EVENT_STEP_BEGIN, EVENT_SWITCH_OUT, EVENT_WAKE, EVENT_SWITCH_IN,
                                            EVENT_STEP_END};
    struct event event = {.type = types[index % 5]};
    if (event.type == EVENT_STEP_BEGIN || event.type == EVENT_STEP_END)
        event.step.serial = index / 5 + 1;
    else
        event.sched.state = THREAD_BLOCKED;
    return event;
}

static double peak_bytes(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss * 1024;
}

static void measure(const char *name, struct event (*make)(uint64_t), uint64_t count)
{
    static struct event events[BATCH];
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    for (uint64_t i = 0; i < STACKS; i++)
        catalog_add_stack(catalog,
                          (struct stack){&(location_id){catalog_add_location(catalog, 0, i + 1)}, 1});
    GUARD(summary_destroy) struct summary *summary = summary_create(NULL);
    const struct trace_info info = {.sched_period = 1};
    consumer_start(summary_consumer(summary), &info, catalog);
    uint64_t spent = 0, longest = 0;
    for (uint64_t done = 0; done < count; done += BATCH) {
        for (uint64_t i = 0; i < BATCH; i++) {
            events[i] = make(done + i);
            events[i].time = (done + i) * 100;
            events[i].pid = events[i].tid = 1;
        }
        uint64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        consumer_consume(summary_consumer(summary), events, BATCH);
        uint64_t took = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start;
        spent += took;
        longest = MAX(longest, took);
    }
    summary_finish(summary);
    printf("%-16s %4.0f million events  %5.1f million a second  longest call %5.2f ms  peak %6.1f MB", name,
           (double)count / 1e6, (double)count * 1e3 / (double)spent, (double)longest / NS_PER_MS,
           peak_bytes() / 1e6);
    if (make == growth)
        printf(", %.1f bytes a block", peak_bytes() / (double)count);
    putchar('\n');
}

int main(void)
{
    const struct {
        const char *name;
        struct event (*make)(uint64_t);
        uint64_t count;
    } cases[] = {{"heap churn", churn, 10000000},
                 {"heap churn", churn, 100000000},
                 {"heap growth", growth, 10000000},
                 {"steps that wait", steps, 10000000}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        pid_t child = fork();
        if (!child) {
            measure(cases[i].name, cases[i].make, cases[i].count);
            return 0;
        }
        int status;
        if (child < 0 || waitpid(child, &status, 0) < 0 || status)
            return 1;
    }
    return 0;
}
