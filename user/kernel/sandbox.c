#include "kernel/sandbox.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <sys/prctl.h>

#include "abi/sandbox.h"
#include "base/memory.h"
#include "base/thread.h"
#include "heapstep.skel.h"
#include "kernel/programs.h"
#include "kernel/seccomp_filter.h"
#include "kernel/task_iterator.h"
#include "target/proc.h"

enum {
    UNKNOWN_IP = 1 << 6,
    MAX_TSC_TRIALS = 16
};

/* The key of both maps. */
static const uint32_t ONLY_ENTRY = 0;

static int choose_thread(const struct heapstep_bpf *skeleton, pid_t tid)
{
    if (bpf_map_update_elem(bpf_map__fd(skeleton->maps.sandbox_thread), &ONLY_ENTRY, &tid, BPF_ANY) < 0)
        return fail_errno("cannot ask for its seccomp filters");
    return 0;
}

/* Returns 1 if the iterator met the chosen thread, and 0 if not. The iterator may have failed to attach. */
static int run_iterator(const struct bpf_link *iterator, struct sandbox *sandbox)
{
    AUTO_CLOSE int run = iterator ? bpf_iter_create(bpf_link__fd(iterator)) : -1;
    ssize_t size = -1;
    while (run >= 0 && (size = read(run, sandbox, sizeof(*sandbox))) < 0 &&
           (errno == EAGAIN || errno == EINTR))
        continue;
    return size < 0 ? fail_errno("cannot run a BPF task iterator") : size == sizeof(*sandbox);
}

static int run_once(struct bpf_link *iterator, struct sandbox *sandbox)
{
    int result = run_iterator(iterator, sandbox);
    bpf_link__destroy(iterator);
    return result;
}

/* Each wider walk is slower, and is needed only where the one before can miss a thread that exists. */
static int find_thread(const struct heapstep_bpf *skeleton, pid_t tid, struct sandbox *sandbox)
{
    const struct bpf_program *program = skeleton->progs.read_sandbox;
    TRY(choose_thread(skeleton, tid));
    int found = run_once(task_iterator_attach_thread(program, tid), sandbox);
    if (found)
        return found;
    struct proc_status status;
    int error = proc_read_status(tid, &status);
    if (error < 0)
        return error == -ESRCH ? 0 : error;
    found = run_once(task_iterator_attach(program, status.pid), sandbox);
    return found ? found : run_once(task_iterator_attach(program, 0), sandbox);
}

#if defined(__x86_64__)

/* Nothing may read the clock meanwhile, so no signal handler may run. */
static int run_without_tsc(const struct bpf_link *iterator, struct sandbox *sandbox)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool is_disabled = prctl(PR_SET_TSC, PR_TSC_SIGSEGV, 0, 0, 0) == 0;
    int found = is_disabled ? run_iterator(iterator, sandbox) : 0;
    prctl(PR_SET_TSC, PR_TSC_ENABLE, 0, 0, 0);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return found;
}

/*
 * TIF_NOTSC is a macro, so BTF does not have it, and kernels differ in its number. It is the one flag of our
 * own thread that always appears when we forbid ourselves rdtsc. Others come and go by chance.
 */
static int find_no_tsc_flag(const struct heapstep_bpf *skeleton, uint64_t *flag)
{
    TRY(choose_thread(skeleton, getpid()));
    GUARD(bpf_link__destroy)
    struct bpf_link *iterator = task_iterator_attach_thread(skeleton->progs.read_sandbox, getpid());
    uint64_t candidates = UINT64_MAX;
    for (int trial = 0; trial < MAX_TSC_TRIALS && candidates; trial++) {
        struct sandbox with_tsc = {0}, without_tsc = {0};
        TRY(run_iterator(iterator, &with_tsc));
        TRY(run_without_tsc(iterator, &without_tsc));
        candidates &= without_tsc.reader_flags & ~with_tsc.reader_flags;
        if (__builtin_popcountll(candidates) == 1) {
            *flag = candidates;
            return 0;
        }
    }
    return fail(-EPERM, "heapstep cannot tell whether it may use rdtsc, as prctl(PR_SET_TSC) does not work");
}

#else

static int find_no_tsc_flag(const struct heapstep_bpf *skeleton, uint64_t *flag)
{
    (void)skeleton;
    *flag = 0;
    return 0;
}

#endif

static enum seccomp_verdict judge_call(const struct sandbox_filters *filters, const struct planned_call *call)
{
    struct seccomp_data data = {
        .nr = (int)call->number, .arch = SECCOMP_NATIVE_ARCH, .instruction_pointer = call->ip};
    struct seccomp_data unknown = {.instruction_pointer = call->unknown & UNKNOWN_IP ? UINT64_MAX : 0};
    for (size_t i = 0; i < ARRAY_SIZE(data.args); i++) {
        data.args[i] = call->arguments[i];
        unknown.args[i] = call->unknown >> i & 1 ? UINT64_MAX : 0;
    }
    enum seccomp_verdict worst = SECCOMP_ALLOWS;
    for (size_t at = 0; at < filters->word_count; at += 1 + filters->words[at]) {
        const struct sock_filter *filter = (const void *)&filters->words[at + 1];
        enum seccomp_verdict verdict = seccomp_filter_judge(filter, filters->words[at], &data, &unknown);
        worst = MAX(worst, verdict);
    }
    return worst;
}

static int check_filters(const struct heapstep_bpf *skeleton, const struct planned_call *calls, size_t count)
{
    AUTO_FREE struct sandbox_filters *filters = NEW(struct sandbox_filters);
    if (bpf_map_lookup_elem(bpf_map__fd(skeleton->maps.sandbox_filters), &ONLY_ENTRY, filters) < 0)
        return fail_errno("cannot fetch its seccomp filters");
    for (size_t i = 0; i < count; i++) {
        switch (judge_call(filters, &calls[i])) {
        case SECCOMP_ALLOWS:
            break;
        case SECCOMP_MAY_FORBID:
            return fail(-EPERM, "its seccomp filter may forbid %s, depending on the arguments or the caller",
                        calls[i].name);
        case SECCOMP_FORBIDS:
            return fail(-EPERM, "its seccomp filter forbids %s", calls[i].name);
        }
    }
    return 0;
}

int sandbox_check_calls(const struct kernel *kernel, pid_t tid, const struct planned_call *calls,
                        size_t count)
{
    /* The maps serve one question at a time. */
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static uint64_t no_tsc_flag;
    LOCKED(&mutex);
    const struct heapstep_bpf *skeleton = kernel->programs->skeleton;
    if (!no_tsc_flag)
        TRY(find_no_tsc_flag(skeleton, &no_tsc_flag));
    struct sandbox sandbox = {0};
    int found = tid > 0 ? find_thread(skeleton, tid, &sandbox) : 0;
    TRY(found);
    if (!found || sandbox.is_exiting)
        return fail(-ESRCH, "its thread %d has exited", tid);
    if (sandbox.seccomp_mode == SECCOMP_MODE_STRICT)
        return fail(-EPERM, "it runs in seccomp's strict mode");
    if (sandbox.has_user_dispatch)
        return fail(-EPERM, "it intercepts its own system calls with syscall user dispatch");
    if (sandbox.thread_flags & no_tsc_flag)
        return fail(-EPERM, "it has made rdtsc fault, with prctl(PR_SET_TSC)");
    if (sandbox.seccomp_mode == SECCOMP_MODE_DISABLED)
        return 0;
    /* The kernel has one more mode of its own, for a thread that a filter is killing. */
    if (sandbox.seccomp_mode != SECCOMP_MODE_FILTER)
        return fail(-EPERM, "seccomp lets it make no more system calls");
    if (!sandbox.are_filters_whole)
        return fail(-EPERM, "its seccomp filter cannot be read, which takes CONFIG_CHECKPOINT_RESTORE");
    return check_filters(skeleton, calls, count);
}
