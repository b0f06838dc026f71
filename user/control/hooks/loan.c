#include "control/hooks/loan.h"

#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "control/hooks/diversion.h"
#include "kernel/sandbox.h"

/* With the timer's slack, each of the bootstrap's pauses takes about 0.1 ms. */
enum {
    PAUSES_IF_HELD = 10000,
    PAUSES_IF_LIVE = 1000
};
#define LONGEST_WAIT_NS NS_PER_S

static const char names[][HOOK_NAME_SIZE] = {HOOKS_STUB_NAME, HOOKS_POOL_NAME, HOOKS_LANDING_NAME};

typedef VECTOR(struct planned_call) call_list;

static void call_list_free(call_list *calls)
{
    vector_free(calls);
}

#define CALL(name, ...) ((struct planned_call){SYS_##name, #name, {__VA_ARGS__}})

static uint64_t mailbox_of(const struct blueprint *blueprint)
{
    return STUB_LOCAL(&(struct stub){blueprint->base}, mailbox);
}

static struct planned_call create_memfd(const struct blueprint *blueprint, size_t name)
{
    return CALL(memfd_create,
                mailbox_of(blueprint) + offsetof(struct hook_mailbox, names) + name * HOOK_NAME_SIZE,
                MFD_CLOEXEC | MFD_ALLOW_SEALING);
}

/* For a new stub, the first makes room for the mailbox, through which the thread gets the rest. */
static call_list plan_calls(const struct stub *stub, const struct blueprint *blueprint)
{
    const struct stub_layout *layout = stub_file_layout();
    uint64_t base = blueprint->base;
    call_list calls = {0};
    if (!stub->base) {
        vector_push(&calls, CALL(mmap, base, layout->size, PROT_READ | PROT_WRITE,
                                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, ~0ULL));
        vector_push(&calls, CALL(madvise, base + layout->wiped, layout->wiped_size, MADV_WIPEONFORK));
        vector_push(&calls, CALL(madvise, base, layout->size, MADV_NOHUGEPAGE));
        vector_push(&calls, create_memfd(blueprint, 0));
        vector_push(&calls, CALL(mmap, base, layout->code_size, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_FIXED, HOOK_LATEST_FD));
        vector_push(&calls, CALL(close, HOOK_LATEST_FD));
        vector_push(&calls, create_memfd(blueprint, 1));
        vector_push(&calls, CALL(mmap, base + layout->pool, sizeof(struct hook_pool), PROT_READ | PROT_WRITE,
                                 MAP_SHARED | MAP_FIXED, HOOK_LATEST_FD));
        vector_push(&calls, CALL(close, HOOK_LATEST_FD));
    }
    vector_push(&calls, create_memfd(blueprint, 2));
    vector_for_each(page, &blueprint->pages)
        vector_push(&calls, CALL(mmap, *page, COPY_PAGE, PROT_READ | PROT_EXEC,
                                 MAP_PRIVATE | MAP_FIXED_NOREPLACE, HOOK_LATEST_FD));
    vector_push(&calls, CALL(close, HOOK_LATEST_FD));
    return calls;
}

int loan_check(const struct process *process, pid_t tid, const struct stub *stub,
               const struct blueprint *blueprint)
{
    const unsigned unknown_ip = 1 << 6, all_but_two = 0x3c;
    AUTO(call_list_free) call_list calls = plan_calls(stub, blueprint);
    if (calls.count >= HOOK_MAX_SYSTEM_CALLS)
        return fail(-E2BIG, "it would need too many hooks");
    vector_for_each(call, &calls)
        call->unknown =
            unknown_ip | (call->arguments[0] == HOOK_LATEST_FD) | (call->arguments[4] == HOOK_LATEST_FD) << 4;
    /* A pause that a stop has interrupted is resumed by the second. */
    vector_push(&calls, CALL(nanosleep, mailbox_of(blueprint) + offsetof(struct hook_mailbox, pause)));
    vector_last(&calls)->unknown = unknown_ip | all_but_two;
    vector_push(&calls, CALL(restart_syscall, 0));
    vector_last(&calls)->unknown = ~0U;
    return sandbox_check_calls(process->services->kernel, tid, calls.items, calls.count);
}

static struct hook_system_call to_system_call(const struct planned_call *planned)
{
    struct hook_system_call call = {planned->number};
    memcpy(call.arguments, planned->arguments, sizeof(call.arguments));
    return call;
}

static int order(const struct loan *loan, enum hook_loan_stage stage)
{
    return stub_write_word(loan->stub, loan->mailbox + offsetof(struct hook_mailbox, ordered),
                           loan->number + stage);
}

static int set_errand(const struct loan *loan, uint64_t function)
{
    return stub_write_word(loan->stub, loan->mailbox + offsetof(struct hook_mailbox, errand), function);
}

/* Until the thread has made room for it, the mailbox cannot be read, or is somebody else's memory. */
static int await(const struct loan *loan, enum hook_loan_stage stage)
{
    for (uint64_t deadline = clock_now_ns() + LONGEST_WAIT_NS; clock_now_ns() < deadline;) {
        uint64_t reached = 0;
        ssize_t count = pread(loan->stub->memory, &reached, sizeof(reached), (off_t)loan->mailbox);
        if (reached == loan->number + stage)
            return 0;
        if (!count || reached == loan->number + LOAN_OVER)
            break;
        nanosleep(&(struct timespec){.tv_nsec = 10 * NS_PER_US}, NULL);
    }
    return fail(-EAGAIN, "the thread that was borrowed did not answer in time");
}

static int make_calls(const struct loan *loan, const struct planned_call *calls, size_t count)
{
    AUTO_FREE struct hook_system_call *list = xcalloc(count + 1, sizeof(*list));
    for (size_t i = 0; i < count; i++)
        list[i] = to_system_call(&calls[i]);
    list[count].number = -1;
    uint64_t address = loan->mailbox + offsetof(struct hook_mailbox, calls);
    TRY(stub_write(loan->stub, loan->mailbox + offsetof(struct hook_mailbox, names), names, sizeof(names)));
    TRY(stub_write(loan->stub, address, list, (count + 1) * sizeof(*list)));
    TRY(order(loan, LOAN_CALLS_MADE));
    TRY(await(loan, LOAN_CALLS_MADE));
    if (!stub_read(loan->stub, address, list, count * sizeof(*list)))
        return fail(-ESRCH, "it has exited");
    for (size_t i = 0; i < count; i++) {
        /* A kernel without huge pages does not know that advice. */
        if (list[i].result < 0 &&
            !(calls[i].number == SYS_madvise && calls[i].arguments[2] == MADV_NOHUGEPAGE))
            return fail(list[i].result == -EEXIST ? -EAGAIN : -EIO, "%s failed in it (%s)", calls[i].name,
                        strerror((int)-list[i].result));
    }
    return 0;
}

/* The list of calls must not change under a thread that is still on an earlier loan. */
static int check_mailbox_is_free(const struct stub *stub, uint64_t mailbox)
{
    uint64_t reached = 0;
    if (stub->base && stub_read(stub, mailbox, &reached, sizeof(reached)) && reached &&
        reached % LOAN_STAGE_STEP != LOAN_OVER)
        return fail(-EAGAIN, "one of its threads has not come back from an earlier loan");
    return 0;
}

int loan_begin(struct loan *loan, const struct process *process, pid_t tid, const struct stub *stub,
               const struct blueprint *blueprint)
{
    const struct stub_layout *layout = stub_file_layout();
    *loan = (struct loan){process, stub};
    TRY(loan_check(process, tid, stub, blueprint));
    TRY(check_mailbox_is_free(stub, mailbox_of(blueprint)));
    TRY(stub_write(stub, blueprint->bootstrap, layout->bootstrap, layout->bootstrap_size));
    AUTO(call_list_free) call_list calls = plan_calls(stub, blueprint);
    size_t first = !stub->base;
    struct diversion diversion = {blueprint->bootstrap + (first ? 0 : layout->bootstrap_mapped),
                                  mailbox_of(blueprint),
                                  clock_now_ns() * LOAN_STAGE_STEP,
                                  process->settings.is_held ? PAUSES_IF_HELD : PAUSES_IF_LIVE,
                                  to_system_call(&calls.items[0]),
                                  blueprint->has_errand ? LOAN_OFFERED_IN_INTERPRETER : LOAN_OFFERED};
    process->state->hooks.loan.borrowed_tid = (uint32_t)tid;
    TRY(diversion_start(stub, &process->state->hooks.loan, tid, &diversion));
    struct loan begun = {process, stub, diversion.mailbox, diversion.loan_number};
    TRY(await(&begun, LOAN_BEGUN));
    /* One that was left for an earlier thread is not for this one, which may be anywhere. */
    TRY(set_errand(&begun, 0));
    *loan = begun;
    return make_calls(loan, calls.items + first, calls.count - first);
}

/* The thread looks for an errand only after the order, and one that has given up waiting runs none. */
int loan_end_with_errand(struct loan *loan)
{
    TRY(set_errand(loan, loan->stub->base + stub_file_layout()->errand));
    TRY(order(loan, LOAN_OVER));
    int result = await(loan, LOAN_OVER);
    uint64_t errand = 1;
    stub_read(loan->stub, loan->mailbox + offsetof(struct hook_mailbox, errand), &errand, sizeof(errand));
    loan->mailbox = 0;
    return result == 0 && !errand ? 0
                                  : fail(-EAGAIN, "the thread that was borrowed did not wait long enough");
}

void loan_end(struct loan *loan)
{
    if (loan->mailbox && order(loan, LOAN_OVER) == 0)
        await(loan, LOAN_OVER);
    if (loan->process)
        loan->process->state->hooks.loan.borrowed_tid = 0;
}
