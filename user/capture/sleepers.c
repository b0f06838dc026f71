#include "capture/sleepers.h"

#include "base/table.h"
#include "kernel/bpf_clock.h"
#include "kernel/slots.h"

/* What the last look found of one thread. */
struct sighting {
    uint64_t switches, stack;
    bool is_reported;
};

struct member {
    pid_t pid;
    uint32_t slot;
};

struct sleepers {
    const struct kernel *kernel;
    struct code *code;
    bool has_steps;
    VECTOR(struct member) processes;
    struct table sightings; /* by tid */
};

struct sleepers *sleepers_create(const struct kernel *kernel, struct code *code, bool has_steps)
{
    struct sleepers *sleepers = NEW(struct sleepers);
    *sleepers = (struct sleepers){kernel, code, has_steps, .sightings = TABLE_OF(struct sighting)};
    return sleepers;
}

void sleepers_destroy(struct sleepers *sleepers)
{
    if (!sleepers)
        return;
    vector_free(&sleepers->processes);
    table_free(&sleepers->sightings);
    free(sleepers);
}

static bool is_wanted(const struct sleepers *sleepers, const struct sleeper *sleeper)
{
    uint8_t flags = sleeper->wait.record.flags;
    return flags & SCHED_BLOCKED &&
           (sleepers->has_steps || !(flags & (SLEEPER_ALREADY_SENT | SLEEPER_NOT_DRAWN)));
}

/* NULL unless the thread's stack has been read, and it has not run since. */
static struct sighting *sighting_of(const struct sleepers *sleepers, const struct sleeper *sleeper)
{
    struct sighting *sighting = table_find(&sleepers->sightings, sleeper->wait.record.tid);
    return sighting && sighting->switches == sleeper->switches ? sighting : NULL;
}

static void read_stack(struct sleepers *sleepers, const struct sleeper *sleeper)
{
    const struct record *record = &sleeper->wait.record;
    uint64_t stack = code_read_stack(sleepers->code, record->slot, (pid_t)record->tid, sleeper->registers,
                                     sleeper->thread_pointer);
    *(struct sighting *)table_insert(&sleepers->sightings, record->tid, NULL) =
        (struct sighting){sleeper->switches, stack};
}

int sleepers_add_process(struct sleepers *sleepers, pid_t pid, uint32_t slot)
{
    AUTO(sleeper_list_free) sleeper_list threads = {0};
    TRY(slots_list_sleepers(sleepers->kernel->slots, pid, slot, &threads));
    vector_push(&sleepers->processes, (struct member){pid, slot});
    vector_for_each(thread, &threads)
        if (is_wanted(sleepers, thread))
            read_stack(sleepers, thread);
    return 0;
}

/* Leaves in `newcomers` the sleepers whose stacks have not been read. */
static int report_unmoved(struct sleepers *sleepers, struct loop *loop, uint64_t time,
                          sleeper_list *newcomers)
{
    newcomers->count = 0;
    vector_for_each(process, &sleepers->processes) {
        AUTO(sleeper_list_free) sleeper_list threads = {0};
        TRY(slots_list_sleepers(sleepers->kernel->slots, process->pid, process->slot, &threads));
        vector_for_each(thread, &threads) {
            if (!is_wanted(sleepers, thread))
                continue;
            struct sighting *sighting = sighting_of(sleepers, thread);
            if (!sighting) {
                vector_push(newcomers, *thread);
            } else if (!sighting->is_reported) {
                sighting->is_reported = true;
                thread->wait.record.time = time;
                thread->wait.stack = sighting->stack;
                loop_add_wait(loop, &thread->wait);
            }
        }
    }
    return 0;
}

int sleepers_report(struct sleepers *sleepers, struct loop *loop, uint64_t time)
{
    AUTO(sleeper_list_free) sleeper_list newcomers = {0};
    TRY(report_unmoved(sleepers, loop, time, &newcomers));
    if (!newcomers.count)
        return 0;
    /* A thread may have entered a step, and hung there, between the first look and the trace's start. */
    time = bpf_clock_now();
    vector_for_each(thread, &newcomers)
        read_stack(sleepers, thread);
    return report_unmoved(sleepers, loop, time, &newcomers);
}
