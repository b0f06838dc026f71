#include "capture/long_waits.h"

#include "abi/registers.h"
#include "base/clock.h"
#include "kernel/bpf_clock.h"
#include "kernel/watched_waits.h"

enum {
    LOOK_EVERY_MS = 20,
    /* Reading stacks may take one part in this many of the time, which is 0.25% of a CPU. */
    TIME_SHARE = 400
};

/* On a host where no wait has been watched for this long, the loop goes back to its own pace. */
#define ALERT_NS (60 * NS_PER_S)
#define TURN_EVERY_NS (250 * NS_PER_MS)
#define FULL_CREDIT_NS (40.0 * NS_PER_MS)
/* The first stack through a file also reads its unwind rules, which should not blind us for seconds. */
#define MOST_CHARGED_NS NS_PER_MS
/* The lower half of the credit is kept for processes that have had no wait found for this long. */
#define SELDOM_NS (500 * NS_PER_MS)

struct long_waits {
    const struct kernel *kernel;
    struct code *code;
    struct loop *loop;
    struct watched_waits *table;
    overdue_wait_list overdue;
    uint64_t looked_at, turned_at, alert_until;
    double credit_ns;                 /* of our own CPU time */
    uint64_t found_at[MAX_PROCESSES]; /* by slot */
};

struct long_waits *long_waits_create(const struct kernel *kernel, struct code *code, struct loop *loop)
{
    struct watched_waits *table = watched_waits_map(kernel);
    if (!table)
        return NULL;
    struct long_waits *waits = NEW(struct long_waits);
    *waits = (struct long_waits){kernel, code, loop, table, .credit_ns = FULL_CREDIT_NS};
    return waits;
}

void long_waits_destroy(struct long_waits *waits)
{
    if (!waits)
        return;
    watched_waits_unmap(waits->table);
    vector_free(&waits->overdue);
    free(waits);
}

/* An unwind rule that needs any other register leaves the stack truncated. */
static uint64_t read_stack(const struct long_waits *waits, const struct watched_wait *entry)
{
    __u64 registers[REGISTER_COUNT] = {
        [REGISTER_IP] = entry->ip, [REGISTER_SP] = entry->sp, [REGISTER_FP] = entry->fp};
#ifdef __aarch64__
    registers[REGISTER_LINK] = entry->link;
#endif
    return code_read_stack(waits->code, entry->slot % MAX_PROCESSES, (pid_t)entry->tid, registers,
                           entry->thread_pointer);
}

static void find(struct long_waits *waits, const struct overdue_wait *wait)
{
    const struct watched_wait *entry = &wait->entry;
    uint64_t stack = entry->sp ? read_stack(waits, entry) : 0, now = bpf_clock_now();
    if (!watched_waits_claim(waits->table, wait))
        return;
    waits->found_at[entry->slot % MAX_PROCESSES] = now;
    struct record header = {now, entry->tid, entry->slot, RECORD_SWITCH_OUT, entry->flags | SCHED_OTHER_IDLE};
    loop_add_wait(waits->loop,
                  &(struct sched_record){header, stack, entry->sp, .syscall = entry->syscall, .weight = 1,
                                         .waited_us = MIN((now - entry->since) / NS_PER_US, UINT32_MAX)});
}

static bool can_afford(const struct long_waits *waits, const struct watched_wait *entry)
{
    bool is_seldom = waits->found_at[entry->slot % MAX_PROCESSES] + SELDOM_NS <= waits->looked_at;
    return waits->credit_ns > (is_seldom ? 0 : FULL_CREDIT_NS / 2);
}

/* The waits that are longest for their threads come first, in case the credit runs out. */
static int by_surprise(const void *left, const void *right)
{
    const struct watched_wait *a = left, *b = right;
    return COMPARE(a->patience_us, b->patience_us) ?: COMPARE(a->since, b->since);
}

static void look(struct long_waits *waits, uint64_t now)
{
    if (now - waits->looked_at < LOOK_EVERY_MS * NS_PER_MS / 4)
        return;
    waits->credit_ns = MIN(waits->credit_ns + (double)(now - waits->looked_at) / TIME_SHARE, FULL_CREDIT_NS);
    waits->looked_at = now;
    if (watched_waits_list_overdue(waits->table, waits->kernel, now, &waits->overdue))
        waits->alert_until = now + ALERT_NS;
    vector_sort(&waits->overdue, by_surprise);
    vector_for_each(wait, &waits->overdue) {
        if (!can_afford(waits, &wait->entry))
            continue;
        uint64_t began = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        find(waits, wait);
        waits->credit_ns -= (double)MIN(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - began, MOST_CHARGED_NS);
    }
}

int long_waits_poll(struct long_waits *waits, int wake_fd, int timeout_ms)
{
    uint64_t began = bpf_clock_now();
    bool is_shortened = began < waits->alert_until && (timeout_ms < 0 || timeout_ms > LOOK_EVERY_MS);
    loop_wait(waits->loop, wake_fd, is_shortened ? LOOK_EVERY_MS : timeout_ms);
    uint64_t now = bpf_clock_now();
    look(waits, now);
    /* A turn's chores visit every process, and would cost more than the look if they came with each. */
    bool woke_to_look = is_shortened && now - began >= LOOK_EVERY_MS * NS_PER_MS;
    if (woke_to_look && now - waits->turned_at < TURN_EVERY_NS)
        return loop_pass_on(waits->loop);
    waits->turned_at = now;
    return loop_turn(waits->loop);
}
