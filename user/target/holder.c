#include "target/holder.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/table.h"
#include "base/thread.h"
#include "base/vector.h"

struct order {
    pid_t tid;
    bool is_interrupt;
    int signal;
};

struct holder {
    pid_t command;
    pthread_t thread;
    int child_signal_fd, order_fd, hold_fd;
    struct table interrupted; /* the tracer thread's own */
    pthread_mutex_t lock;     /* for all that follows */
    VECTOR(struct order) orders;
    VECTOR(struct hold) holds;
    uint64_t signal_times[NSIG];
    int seize_error, status;
    bool is_ending, is_reaped, is_stopped, watches_all_exits;
};

static void resume(pid_t tid, int signal)
{
    ptrace(PTRACE_CONT, tid, 0, (long)signal);
}

static bool is_leader(pid_t tid)
{
    return tgkill(tid, tid, 0) == 0 || errno == EPERM;
}

static void keep(struct holder *holder, pid_t tid, enum hold_reason reason)
{
    vector_push(&holder->holds, (struct hold){tid, reason, clock_now_ns()});
    eventfd_write(holder->hold_fd, 1);
}

static void on_event_stop(struct holder *holder, pid_t tid, int signal)
{
    bool is_job_stop = signal != SIGTRAP;
    if (tid == holder->command)
        holder->is_stopped = is_job_stop;
    if (is_job_stop)
        ptrace(PTRACE_LISTEN, tid, 0, 0);
    else if (table_remove(&holder->interrupted, (uint64_t)tid) || is_leader(tid))
        keep(holder, tid, HOLD_CATCH_UP);
    else
        resume(tid, 0); /* a new thread, which its process's probes already cover */
}

static void on_stop(struct holder *holder, pid_t tid, int event, int signal)
{
    if (event == PTRACE_EVENT_STOP) {
        on_event_stop(holder, tid, signal);
    } else if (event == PTRACE_EVENT_EXEC) {
        keep(holder, tid, HOLD_CATCH_UP);
    } else if (event == PTRACE_EVENT_EXIT && (holder->watches_all_exits || is_leader(tid))) {
        keep(holder, tid, HOLD_EXIT);
    } else if (event) {
        resume(tid, 0);
    } else if (signal == SIGURG) {
        keep(holder, tid, HOLD_SIGURG);
    } else {
        if (tgkill(holder->command, tid, 0) == 0)
            holder->signal_times[signal] = clock_now_ns();
        resume(tid, signal);
    }
}

static void collect_stops(struct holder *holder)
{
    struct signalfd_siginfo ignored;
    while (read(holder->child_signal_fd, &ignored, sizeof(ignored)) > 0)
        continue;
    int status;
    for (pid_t tid; (tid = waitpid(-1, &status, WNOHANG | __WALL | __WNOTHREAD)) > 0;) {
        LOCKED(&holder->lock);
        if (WIFSTOPPED(status)) {
            on_stop(holder, tid, status >> 16, WSTOPSIG(status));
            continue;
        }
        table_remove(&holder->interrupted, (uint64_t)tid);
        if (tid == holder->command && !holder->is_reaped) {
            holder->status = status;
            holder->is_reaped = true;
        }
    }
}

/* Returns whether to go on. */
static bool follow_orders(struct holder *holder)
{
    eventfd_t ignored;
    eventfd_read(holder->order_fd, &ignored);
    LOCKED(&holder->lock);
    vector_for_each(order, &holder->orders) {
        if (!order->is_interrupt)
            resume(order->tid, order->signal);
        else if (ptrace(PTRACE_INTERRUPT, order->tid, 0, 0) == 0)
            table_insert(&holder->interrupted, (uint64_t)order->tid, NULL);
    }
    holder->orders.count = 0;
    return !holder->is_ending;
}

static void *trace_command(void *context)
{
    struct holder *holder = context;
    long options = PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC |
                   PTRACE_O_TRACEEXIT;
    holder->seize_error = ptrace(PTRACE_SEIZE, holder->command, 0, options) < 0 ? errno : 0;
    eventfd_write(holder->hold_fd, 1);
    struct pollfd sources[] = {{holder->child_signal_fd, POLLIN}, {holder->order_fd, POLLIN}};
    while (follow_orders(holder)) {
        collect_stops(holder);
        poll(sources, ARRAY_SIZE(sources), -1);
    }
    return NULL;
}

static int start(struct holder *holder)
{
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    pthread_sigmask(SIG_BLOCK, &child_signal, NULL);
    holder->child_signal_fd = signalfd(-1, &child_signal, SFD_NONBLOCK | SFD_CLOEXEC);
    holder->order_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    holder->hold_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (holder->child_signal_fd < 0 || holder->order_fd < 0 || holder->hold_fd < 0)
        return fail_errno("cannot hold the command");
    TRY(thread_start(&holder->thread, "holder", trace_command, holder));
    struct pollfd seized = {holder->hold_fd, POLLIN};
    while (poll(&seized, 1, -1) != 1)
        continue;
    if (holder->seize_error)
        return fail(-EPERM, "cannot hold the command with ptrace (%s); add --no-hold",
                    strerror(holder->seize_error));
    return 0;
}

struct holder *holder_create(pid_t pid)
{
    struct holder *holder = NEW(struct holder);
    *holder =
        (struct holder){.command = pid, .interrupted = TABLE_OF(char), .lock = PTHREAD_MUTEX_INITIALIZER};
    if (start(holder) == 0)
        return holder;
    int status;
    holder_destroy(holder, &status);
    return NULL;
}

static void give_order(struct holder *holder, struct order order, bool is_last)
{
    LOCKED(&holder->lock);
    if (order.tid)
        vector_push(&holder->orders, order);
    holder->is_ending = is_last;
    eventfd_write(holder->order_fd, 1);
}

bool holder_destroy(struct holder *holder, int *status)
{
    if (!holder)
        return false;
    if (holder->thread) {
        give_order(holder, (struct order){0}, true);
        pthread_join(holder->thread, NULL);
    }
    bool is_reaped = holder->is_reaped;
    *status = holder->status;
    close_guard(&holder->child_signal_fd);
    close_guard(&holder->order_fd);
    close_guard(&holder->hold_fd);
    table_free(&holder->interrupted);
    vector_free(&holder->orders);
    vector_free(&holder->holds);
    free(holder);
    return is_reaped;
}

int holder_fd(const struct holder *holder)
{
    return holder->hold_fd;
}

bool holder_next(struct holder *holder, struct hold *hold)
{
    LOCKED(&holder->lock);
    if (!holder->holds.count) {
        eventfd_t ignored;
        eventfd_read(holder->hold_fd, &ignored);
        return false;
    }
    *hold = holder->holds.items[0];
    vector_remove(&holder->holds, 0);
    return true;
}

void holder_resume(struct holder *holder, pid_t tid, int signal)
{
    give_order(holder, (struct order){.tid = tid, .signal = signal}, false);
}

void holder_interrupt(struct holder *holder, pid_t tid)
{
    give_order(holder, (struct order){.tid = tid, .is_interrupt = true}, false);
}

void holder_watch_all_exits(struct holder *holder)
{
    LOCKED(&holder->lock);
    holder->watches_all_exits = true;
}

uint64_t holder_signal_time(struct holder *holder, int signal)
{
    LOCKED(&holder->lock);
    return holder->signal_times[signal];
}

bool holder_is_command_stopped(struct holder *holder)
{
    LOCKED(&holder->lock);
    return holder->is_stopped;
}
