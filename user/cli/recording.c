#include <signal.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/features.h"
#include "cli/recording_options.h"

/* A command that is told to end gets this long to do so under tracing. */
#define GRACE_NS NS_PER_S
/* A signal to our process group reaches the command too, within this long; one to us alone must be passed on.
 */
#define SAME_SIGNAL_NS (50 * NS_PER_MS)
#define LINGER_NOTICE_NS NS_PER_S

struct run {
    struct recording *recording;
    const struct recording_hooks *hooks;
    struct capture *capture;
    pid_t command;
    int signal_fd, wake_fd;
    uint64_t deadline, signal_time, stop_request_time, command_exit_time;
    enum end_reason reason;
    int signal_to_pass;
    bool has_told_of_descendants;
};

static int listen_for_signals(struct run *run)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT}, stopping[] = {SIGTSTP, SIGTTIN, SIGTTOU};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < ARRAY_SIZE(ending); i++) {
        struct sigaction action;
        sigaction(ending[i], NULL, &action);
        if (ending[i] != SIGHUP || action.sa_handler != SIG_IGN) /* under nohup */
            sigaddset(&signals, ending[i]);
    }
    /* A held command cannot take its own stop signal unless we are awake to pass it on. */
    for (size_t i = 0;
         i < ARRAY_SIZE(stopping) && recording_is_command(run->recording) && run->recording->launch.hold; i++)
        sigaddset(&signals, stopping[i]);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    run->signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
    run->wake_fd = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event interest = {.events = EPOLLIN};
    if (run->signal_fd < 0 || run->wake_fd < 0 ||
        epoll_ctl(run->wake_fd, EPOLL_CTL_ADD, run->signal_fd, &interest) < 0)
        return fail_errno("cannot wait for signals");
    if (run->hooks->wake_fd >= 0)
        epoll_ctl(run->wake_fd, EPOLL_CTL_ADD, run->hooks->wake_fd, &interest);
    return 0;
}

static void run_deinit(struct run *run)
{
    capture_destroy(run->capture);
    close_guard(&run->signal_fd);
    close_guard(&run->wake_fd);
}

static void end_by(struct run *run, uint64_t deadline, enum end_reason reason)
{
    if (run->deadline && run->deadline <= deadline)
        return;
    run->deadline = deadline;
    run->reason = reason;
}

static bool is_stop_signal(uint32_t signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static void read_signals(struct run *run, uint64_t now)
{
    for (struct signalfd_siginfo info; read(run->signal_fd, &info, sizeof(info)) == sizeof(info);) {
        if (is_stop_signal(info.ssi_signo)) {
            run->stop_request_time = now;
            continue;
        }
        bool can_wait = run->command && !capture_command_has_exited(run->capture);
        end_by(run, can_wait && !run->signal_time ? now + GRACE_NS : now, END_SIGNAL);
        run->signal_time = now;
        /* The terminal has sent its signal to the command too. */
        if (can_wait && info.ssi_code != SI_KERNEL)
            run->signal_to_pass = (int)info.ssi_signo;
    }
}

static void pass_signal(struct run *run)
{
    if (run->signal_to_pass && !capture_command_has_exited(run->capture) &&
        !capture_command_got_signal(run->capture, run->signal_to_pass, run->signal_time - 4 * SAME_SIGNAL_NS))
        kill(run->command, run->signal_to_pass);
    run->signal_to_pass = 0;
}

static void mirror_command(struct run *run, uint64_t now)
{
    if (now - run->signal_time > SAME_SIGNAL_NS)
        pass_signal(run);
    /* The shell sees the job as stopped only when we are. */
    if (run->stop_request_time && capture_command_is_stopped(run->capture)) {
        run->stop_request_time = 0;
        sigset_t stop;
        sigemptyset(&stop);
        sigaddset(&stop, SIGTSTP);
        raise(SIGTSTP);
        sigprocmask(SIG_UNBLOCK, &stop, NULL);
        sigprocmask(SIG_BLOCK, &stop, NULL);
    } else if (now - run->stop_request_time > GRACE_NS) {
        run->stop_request_time = 0;
    }
    if (!run->command_exit_time && capture_command_has_exited(run->capture))
        run->command_exit_time = now;
    if (run->command_exit_time && now - run->command_exit_time > LINGER_NOTICE_NS &&
        !run->has_told_of_descendants) {
        run->has_told_of_descendants = true;
        log_info("The command has exited, but some of its descendants have not. Ctrl-C stops tracing them.");
    }
}

static int trace_until_end(struct run *run)
{
    if (run->recording->duration_ns)
        end_by(run, clock_now_ns() + run->recording->duration_ns, END_DURATION);
    while (capture_has_targets(run->capture)) {
        uint64_t now = clock_now_ns();
        read_signals(run, now);
        if (run->command)
            mirror_command(run, now);
        if (run->deadline && now >= run->deadline)
            return 0;
        TRY(capture_poll(run->capture, run->wake_fd,
                         run->deadline ? (int)MIN((run->deadline - now) / NS_PER_MS + 1, 100U) : 100));
        int wish = run->hooks->tick ? run->hooks->tick(run->hooks->context) : 0;
        TRY(wish);
        if (wish)
            end_by(run, now, END_SIGNAL);
    }
    if (!run->signal_time)
        run->reason = END_TARGET_EXITED;
    return 0;
}

static int attach_to_pids(struct run *run)
{
    const struct recording *recording = run->recording;
    if (!recording->target.allow_unmatched)
        TRY(capture_check_processes(run->capture, recording->pids.items, recording->pids.count,
                                    &recording->target));
    vector_for_each(pid, &recording->pids) {
        int result = capture_add_process(run->capture, *pid, &recording->target);
        if (result != -EEXIST)
            TRY(result);
    }
    return 0;
}

static int attach(struct run *run)
{
    const struct recording *recording = run->recording;
    if (recording->cgroup)
        return capture_add_cgroup(run->capture, recording->cgroup, &recording->target);
    if (recording->pids.count)
        return attach_to_pids(run);
    int pid = capture_launch(run->capture, &recording->launch, &recording->target);
    run->command = MAX(pid, 0);
    return pid;
}

static void announce(const struct run *run)
{
    const struct recording *recording = run->recording;
    AUTO_FREE char *target = NULL;
    struct proc_status status;
    if (run->command)
        target = xasprintf("%s (pid %d)", recording->command.items[0], run->command);
    else if (recording->pids.count == 1 && proc_read_status(recording->pids.items[0], &status) == 0)
        target = xasprintf("%s (pid %d)", status.name, status.pid);
    AUTO_FREE char *until = recording->duration_ns
                                ? xasprintf(" for %s.", format_duration(recording->duration_ns).text)
                                : xstrdup(run->command ? "." : ". Ctrl-C stops.");
    /* Scripts wait for this line, so even -q prints it. */
    enum log_level level = log_level();
    log_set_level(MAX(level, LOG_NORMAL));
    log_info("Attached to %s%s", target ? target : recording->description, until);
    log_set_level(level);
}

/* Passes on the signals that are sent to us meanwhile. */
static int wait_for_command(struct run *run)
{
    int status = 0;
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    sigset_t awaited = child_signal, stopping;
    for (int signal = SIGHUP; signal <= SIGQUIT; signal++)
        sigaddset(&awaited, signal);
    sigaddset(&awaited, SIGTERM);
    sigemptyset(&stopping);
    for (int signal = SIGTSTP; signal <= SIGTTOU; signal++)
        sigaddset(&stopping, signal);
    sigprocmask(SIG_UNBLOCK, &stopping, NULL);
    while (waitpid(run->command, &status, WNOHANG) == 0) {
        siginfo_t info;
        if (sigwaitinfo(&awaited, &info) > 0 && info.si_signo != SIGCHLD && info.si_code != SI_KERNEL)
            kill(run->command, info.si_signo);
    }
    return status;
}

static int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

static int keep_first_failure(int first, char **message, int result)
{
    if (first < 0 || result >= 0)
        return first;
    *message = xstrdup(error_message());
    return result;
}

static int trace(struct run *run, struct recording_result *outcome)
{
    const struct recording_hooks *hooks = run->hooks;
    announce(run);
    outcome->attached = true;
    capture_release(run->capture);
    AUTO_FREE char *message = NULL;
    int result = keep_first_failure(0, &message, trace_until_end(run));
    if (run->command)
        pass_signal(run);
    result = keep_first_failure(result, &message,
                                capture_finish(run->capture, result < 0 ? END_FAILURE : run->reason));
    int status;
    bool is_reaped = capture_command_status(run->capture, &status),
         has_exited = capture_command_has_exited(run->capture);
    if (capture_command_has_failed(run->capture))
        outcome->exit_status = result == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    else if (run->command && !has_exited)
        log_info(result < 0 ? "Tracing has stopped; the command runs on."
                            : "Tracing has stopped; waiting for the command to exit.");
    if (hooks->finished && !capture_command_has_failed(run->capture))
        result = keep_first_failure(result, &message, hooks->finished(hooks->context));
    capture_destroy(TAKE(run->capture));
    if (result < 0)
        return fail(result, "%s", message);
    outcome->exit_status = run->command ? exit_status_of(is_reaped ? status : wait_for_command(run)) : 0;
    return 0;
}

/* The mistakes that are quick to find come first. */
static int check_target(const struct recording *recording)
{
    TRY(features_check_all());
    struct proc_status status;
    vector_for_each(pid, &recording->pids)
        TRY(proc_read_status(*pid, &status));
    return 0;
}

int recording_run(struct recording *recording, struct catalog *catalog, struct consumer *consumer,
                  const struct recording_hooks *hooks, struct recording_result *result)
{
    static const struct recording_hooks no_hooks = {.wake_fd = -1};
    *result = (struct recording_result){.exit_status = EXIT_OWN_FAILURE};
    AUTO(run_deinit) struct run run = {recording, hooks ? hooks : &no_hooks, .signal_fd = -1, .wake_fd = -1};
    TRY(check_target(recording));
    TRY(listen_for_signals(&run));
    recording->capture.names_at_once = run.hooks->names_at_once;
    run.capture = capture_create(&recording->capture, catalog, consumer);
    if (!run.capture)
        return -EINVAL;
    int attached = attach(&run);
    if (attached < 0 && capture_command_has_failed(run.capture) &&
        (attached == -ENOENT || attached == -ENOEXEC))
        result->exit_status = attached == -ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
    TRY(attached);
    attached = run.hooks->attached ? run.hooks->attached(run.hooks->context) : 0;
    if (attached < 0 && run.command)
        kill(run.command, SIGKILL); /* none of its own code has run */
    TRY(attached);
    return trace(&run, result);
}
