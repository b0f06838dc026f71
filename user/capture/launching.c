/* Starts a command under capture, and keeps it from running until its probes are in place. */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>

#include "capture/follow.h"
#include "capture/probing.h"
#include "capture/pump.h"
#include "capture/space.h"
#include "target/holder.h"
#include "target/install.h"
#include "target/proc.h"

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
static int probe_before_exec(struct capture *capture, struct process *process, const char *name)
{
    AUTO_FREE char *path = install_find_program(name);
    if (!path) { /* let it try, so that the reason is the kernel's */
        launch_let_go(&capture->launch);
        while (capture_has_targets(capture) && capture->processes.items[0]->awaits_exec)
            TRY(capture_poll(capture, -1, -1));
        return 0;
    }
    follow_sync(capture);
    struct file *file = files_open_path(capture->files, path);
    if (file)
        probing_prepare(capture, process, file);
    file_release(file);
    return 0;
}

static int hold_until_loaded(struct capture *capture, struct process *process)
{
    pid_t pid = process->pid;
    process->sync.since = 0;
    capture->holder = holder_create(pid);
    if (!capture->holder)
        return -EPERM;
    process->is_held = true;
    process->state->flags |= PROCESS_HELD;
    launch_let_go(&capture->launch);
    /* A loader that cannot be probed, or a blocked SIGURG, gives no stop; the gap is then reported. */
    while (!capture->first_held) {
        TRY(capture_poll(capture, -1, -1));
        process = table_find_pointer(&capture->running, (uint64_t)pid);
        if (!process && capture->processes.count == 1) /* its exit is still to be delivered */
            continue;
        bool is_being_held = capture->first_held || capture->holds.count || capture->signalled.count;
        if (!process || (process->is_announced && !is_being_held && !probing_will_stop_when_loaded(process)))
            return 0;
    }
    return process ? check_request(capture, process) : 0;
}

static int start(struct capture *capture, const struct launch_options *launch,
                 const struct target_options *options)
{
    struct process *process = follow_adopt(capture, capture->launch.pid, options);
    if (!process)
        return -errno;
    process->was_running = process->is_loaded = false;
    process->awaits_exec = true;
    if (launch->hold)
        return hold_until_loaded(capture, process);
    return probe_before_exec(capture, process, launch->argv[0]);
}

int capture_launch(struct capture *capture, const struct launch_options *launch,
                   const struct target_options *options)
{
    TRY(fork_command(capture, launch, options));
    int result = start(capture, launch, options);
    if (result == 0)
        return capture->launch.pid;
    /* None of its own code has run. */
    if (!capture->command_has_exited)
        kill(capture->launch.pid, SIGKILL);
    if (!holder_destroy(TAKE(capture->holder), &capture->command_status))
        waitpid(capture->launch.pid, &capture->command_status, 0);
    capture->command_is_reaped = true;
    return result;
}

void capture_release(struct capture *capture)
{
    if (capture->first_held && capture->holder)
        holder_resume(capture->holder, capture->first_held, 0);
    else if (capture->launch.pid && !capture->holder && !capture->is_released)
        launch_let_go(&capture->launch);
    capture->first_held = 0;
    capture->is_released = true;
}

bool capture_command_has_exited(const struct capture *capture)
{
    return capture->command_has_exited;
}

bool capture_command_has_failed(const struct capture *capture)
{
    return capture->command_has_failed;
}

bool capture_command_got_signal(const struct capture *capture, int signal, uint64_t time)
{
    return capture->holder && holder_signal_time(capture->holder, signal) >= time;
}

bool capture_command_is_stopped(const struct capture *capture)
{
    return !capture->holder || holder_is_command_stopped(capture->holder);
}

bool capture_command_status(const struct capture *capture, int *status)
{
    *status = capture->command_status;
    return capture->command_is_reaped;
}
