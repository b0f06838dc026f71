#include "control/hooks/diversion.h"

#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#include "abi/hook_markers.h"

enum {
    HELPER_STACK_SIZE = 64 << 10,
    WATCHDOG_SECONDS = 1
};

struct errand {
    const struct stub *stub;
    struct loan_state *loan;
    pid_t tid;
    const struct diversion *diversion;
    int result;
};

#ifdef __x86_64__
static int redirect(const struct errand *errand)
{
    /* The kernel's own ways into a probe and back, which are never restarted. */
    const long uretprobe = 335, uprobe = 336;
    struct user_regs_struct r;
    if (ptrace(PTRACE_GETREGS, errand->tid, 0, &r) < 0)
        return -ESRCH;
    long call = (long)r.orig_rax;
    if (call >= 0 && call != uretprobe && call != uprobe)
        return -EAGAIN;
    const uint64_t saved[] = {r.rax, r.rbx, r.rcx, r.rdx, r.rsi, r.rdi, r.r8,     r.r9,
                              r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.eflags, r.rip};
    r.rsp -= HOOK_RED_ZONE + sizeof(saved);
    if (pwrite(errand->stub->memory, saved, sizeof(saved), (off_t)r.rsp) != sizeof(saved))
        return -EAGAIN;
    const struct diversion *diversion = errand->diversion;
    const __u64 *arguments = diversion->first_call.arguments;
    r.rip = diversion->ip;
    r.rbx = diversion->mailbox;
    r.r12 = diversion->loan_number;
    r.r13 = diversion->pauses;
    r.rax = (uint64_t)diversion->first_call.number;
    r.rdi = arguments[0];
    r.rsi = arguments[1];
    r.rdx = arguments[2];
    r.r10 = arguments[3];
    r.r8 = arguments[4];
    r.r9 = arguments[5];
    r.orig_rax = ~0ULL;
    return ptrace(PTRACE_SETREGS, errand->tid, 0, &r) < 0 ? -ESRCH : 0;
}
#else
static int redirect(const struct errand *errand)
{
    (void)errand;
    return -ENOTSUP;
}
#endif

static int stop_and_redirect(const struct errand *errand)
{
    __u64 offer = loan_word(errand->diversion->offer, (uint32_t)errand->tid);
    if (!__atomic_compare_exchange_n(&errand->loan->progress, &offer,
                                     loan_word(LOAN_TAKEN, (uint32_t)errand->tid), false, __ATOMIC_SEQ_CST,
                                     __ATOMIC_SEQ_CST))
        return -EAGAIN;
    if (ptrace(PTRACE_SEIZE, errand->tid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, errand->tid, 0, 0) < 0)
        return -errno;
    __atomic_store_n(&errand->loan->progress, LOAN_NONE, __ATOMIC_SEQ_CST);
    int status;
    if (waitpid(errand->tid, &status, __WALL) < 0 || !WIFSTOPPED(status))
        return -ESRCH;
    /* If it has stopped for a signal or with its job, it may not come to the bootstrap for long. */
    bool is_our_stop = status >> 16 == PTRACE_EVENT_STOP && WSTOPSIG(status) == SIGTRAP;
    int result = is_our_stop ? redirect(errand) : -EAGAIN;
    ptrace(PTRACE_DETACH, errand->tid, 0, status >> 16 ? 0L : (long)WSTOPSIG(status));
    return result;
}

/* It shares our memory while we wait for it, and may be killed, so it takes no lock. */
static int run_helper(void *argument)
{
    struct errand *errand = argument;
    struct sigevent death = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    int watchdog;
    setsid();
    if (syscall(SYS_timer_create, CLOCK_MONOTONIC, &death, &watchdog) < 0 ||
        syscall(SYS_timer_settime, watchdog, 0, &(struct itimerspec){.it_value.tv_sec = WATCHDOG_SECONDS},
                NULL) < 0)
        errand->result = -errno;
    else
        errand->result = stop_and_redirect(errand);
    return 0;
}

int diversion_start(const struct stub *stub, struct loan_state *loan, pid_t tid,
                    const struct diversion *diversion)
{
    struct errand errand = {stub, loan, tid, diversion, -EAGAIN};
    AUTO_FREE char *stack = xcalloc(1, HELPER_STACK_SIZE);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t helper =
        clone(run_helper, stack + HELPER_STACK_SIZE, CLONE_VM | CLONE_VFORK | CLONE_FILES, &errand);
    if (helper < 0)
        errand.result = -errno;
    else
        waitpid(helper, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    __atomic_store_n(&loan->progress, LOAN_NONE, __ATOMIC_SEQ_CST);
    if (errand.result == -EPERM)
        return fail(-EPERM, "a debugger has it, or heapstep may not use ptrace on it");
    if (errand.result == -EAGAIN)
        return fail(-EAGAIN, "none of its threads could be borrowed in time");
    return errand.result < 0 ? fail(errand.result, "borrowing a thread failed (%s)", strerror(-errand.result))
                             : 0;
}
