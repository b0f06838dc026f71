/* Starts a command under capture, and keeps it from running until its probes are in place. */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "base/capability.h"
#include "base/clock.h"
#include "capture/follow.h"
#include "capture/holds.h"
#include "capture/probing.h"
#include "capture/pump.h"
#include "capture/space.h"
#include "target/install.h"
#include "target/proc.h"

/* A supervisor may signal each process of a job in turn. */
#define SAME_SIGNAL_NS (200 * NS_PER_MS)

/* A step is expected in the programs that these start, not in them. */
static bool is_wrapper(const struct snapshot *snapshot)
{
    static const char *const wrappers[] = {
        "sh",      "bash",    "dash",    "zsh",     "ksh",     "fish",   "busybox", "env",
        "nice",    "nohup",   "timeout", "time",    "taskset", "chrt",   "numactl", "setsid",
        "setarch", "stdbuf",  "xargs",   "make",    "ninja",   "cargo",  "sudo",    "su",
        "runuser", "setpriv", "prlimit", "unshare", "nsenter", "chroot", "bwrap",   "flock"};
    vector_for_each(mapping, &snapshot->mappings)
        for (size_t i = 0; mapping->file && i < ARRAY_SIZE(wrappers); i++)
            if (strcmp(basename(binary_path(mapping->file->binary)), wrappers[i]) == 0)
                return true;
    return false;
}

static int check_request(const struct capture *capture, const struct process *process)
{
    const struct snapshot *snapshot = space_latest(process);
    if (process->options->allow_unmatched || !snapshot || is_wrapper(snapshot))
        return 0;
    file_list files = {0};
    space_list_files(process, &files);
    int result = files_check_request(capture->files, process->options->probes, &files,
                                     "If it is in a plug-in or a child process");
    vector_free(&files);
    return result;
}

static int fork_command(struct capture *capture, const struct launch_options *launch,
                        const struct target_options *options)
{
    AUTO_FREE char *preload = NULL;
    AUTO_FREE char *interval = NULL;
    if (options->heap_mode == HEAP_PRELOAD) {
        AUTO_FREE char *library = install_find_preload_library();
        if (!library)
            return -ENOPKG;
        const char *others = getenv("LD_PRELOAD");
        preload = xasprintf("LD_PRELOAD=%s%s%s", library, others ? ":" : "", others ? others : "");
        interval = xasprintf("HEAPSTEP_HEAP_INTERVAL=%" PRIu64, options->heap_interval);
    }
    return launch_prepare(&capture->launch, launch->argv, launch->user, (char *[]){preload, interval, NULL});
}

/* Probes survive an exec, and the child has the C library mapped already; so most commands miss nothing. */
static bool probe_before_exec(struct capture *capture, struct process *process, const char *name)
{
    AUTO_FREE char *path = install_find_program(name);
    if (!path)
        return false;
    follow_sync(capture);
    struct file *file = files_open_path(capture->files, path);
    if (file)
        probing_prepare(capture, process, file);
    file_release(file);
    return true;
}

static int prepare_unheld(struct capture *capture, struct process *process, const char *name)
{
    if (probe_before_exec(capture, process, name))
        return 0;
    /* Let it try, so that the reason is the kernel's. */
    launch_let_go(&capture->launch);
    while (capture_has_targets(capture) && capture->processes.items[0]->awaits_exec)
        TRY(capture_poll(capture, -1, -1));
    return 0;
}

/* Whether it is still on its way to the hold at which its libraries are all in. */
static bool is_loading(struct capture *capture, const struct process *process)
{
    struct proc_status status;
    if (proc_read_status(process->pid, &status) == 0 && status.is_stopped) /* by an early Ctrl-Z */
        return false;
    if (process->awaits_exec || process->holds.count)
        return true;
    /* If its exec could not be held, or its loader cannot be probed, it has run on; the gap is reported. */
    const struct hold_state *hold = &process->state->hold;
    return hold->answered && !hold->lapsed && !process->is_loaded && probing_watches_loader(process) &&
           holders_poll(capture->holders);
}

static int hold_until_loaded(struct capture *capture, struct process *process, const char *name)
{
    pid_t pid = process->pid;
    if (holds_start(capture) < 0)
        return fail(-EAGAIN, "%s, or add --no-hold", error_message());
    process->is_held = true;
    /* Without root's powers, a holder may be unable to stop it at its exec. */
    if (!capture->programs->control->holds.holders_are_real_time || !capability_is_held(CAP_SYS_PTRACE))
        probe_before_exec(capture, process, name);
    process->sync.since = 0;
    process->state->flags |= PROCESS_HELD;
    launch_let_go(&capture->launch);
    for (;;) {
        TRY(capture_poll(capture, -1, -1));
        process = table_find_pointer(&capture->running, (uint64_t)pid);
        if (!process && capture->processes.count == 1) /* its exit is still to be delivered */
            continue;
        if (process && capture->is_command_ready)
            return check_request(capture, process);
        if (!process || !is_loading(capture, process))
            return 0;
    }
}

static int start(struct capture *capture, const struct launch_options *launch,
                 const struct target_options *options)
{
    struct process *process = follow_adopt(capture, capture->launch.pid, options);
    if (!process)
        return -errno;
    process->was_running = process->is_loaded = false;
    process->awaits_exec = true;
    capture->programs->control->signals.command_pid = (uint32_t)process->pid;
    capture->programs->control->signals.tracer_pid = (uint32_t)getpid();
    if (launch->hold)
        return hold_until_loaded(capture, process, launch->argv[0]);
    return prepare_unheld(capture, process, launch->argv[0]);
}

int capture_launch(struct capture *capture, const struct launch_options *launch,
                   const struct target_options *options)
{
    TRY(fork_command(capture, launch, options));
    int result = start(capture, launch, options);
    if (result == 0)
        return capture->launch.pid;
    /* None of its own code has run. */
    kill(capture->launch.pid, SIGKILL);
    waitpid(capture->launch.pid, NULL, 0);
    return result;
}

void capture_release(struct capture *capture)
{
    if (capture->launch.pid && !capture->lease && !capture->is_released)
        launch_let_go(&capture->launch);
    holds_release_command(capture);
}

bool capture_command_has_exited(const struct capture *capture)
{
    return capture->command_has_exited;
}

bool capture_command_has_failed(const struct capture *capture)
{
    return capture->command_has_failed;
}

bool capture_command_got_signal_too(const struct capture *capture, int signal)
{
    const struct signal_log *log = &capture->programs->control->signals;
    unsigned index = (unsigned)(signal - 1) % SIGNAL_COUNT;
    return log->to_command[index] && log->to_command[index] + SAME_SIGNAL_NS >= log->to_tracer[index];
}

bool capture_signal_came_from_target(const struct capture *capture, int signal)
{
    return capture->programs->control->signals.is_from_target[(unsigned)(signal - 1) % SIGNAL_COUNT];
}
