#include "capture/capture.h"

#include "base/clock.h"
#include "capture/calibrate.h"
#include "capture/follow.h"
#include "capture/moved_text.h"
#include "capture/namer.h"
#include "capture/probing.h"
#include "capture/pump.h"
#include "capture/readings.h"
#include "capture/rings.h"
#include "capture/stacks.h"
#include "capture/step_events.h"
#include "target/cgroup.h"

enum {
    DEFAULT_POLL_MS = 20,
    DEFAULT_MEMORY_MS = 50
};
#define CGROUP_SCAN_NS (50 * NS_PER_MS)

static int open_files_of(struct capture *capture, pid_t pid, file_list *files)
{
    AUTO(maps_free) map_entries entries = {0};
    pid_t tid = proc_find_live_thread(pid, 0);
    TRY(tid);
    TRY(maps_read(tid ? tid : pid, &entries));
    vector_for_each(entry, &entries) {
        struct file *file =
            entry->is_executable && entry->inode ? files_open_mapped(capture->files, tid, entry) : NULL;
        if (file)
            vector_push(files, file);
    }
    return 0;
}

static file_list open_files_of_families(struct capture *capture, const pid_t *pids, size_t count)
{
    pid_list all = {0};
    for (size_t i = 0; i < count; i++)
        vector_push(&all, pids[i]);
    if (count)
        proc_add_descendants(&all);
    file_list files = {0};
    vector_for_each(pid, &all)
        open_files_of(capture, *pid, &files);
    vector_free(&all);
    return files;
}

/* The verifier and the unwind rules are most of the time to attach, and can have a CPU each. */
static int load_while_converting(struct capture *capture)
{
    const struct capture_options *options = &capture->options;
    AUTO(file_list_release)
    file_list files = open_files_of_families(capture, options->expected_pids, options->expected_pid_count);
    vector_for_each(file, &files)
        files_convert_ahead(capture->files, *file);
    TRY(programs_load(capture->programs, options));
    files_await_conversions(capture->files);
    return 0;
}

static int open_capture(struct capture *capture)
{
    capture->programs = programs_create();
    if (!capture->programs)
        return -EINVAL;
    capture->files = files_create(capture->programs, &capture->output);
    TRY(load_while_converting(capture));
    TRY(pump_open(capture));
    capture->uprobes = uprobes_create(capture->programs, &capture->output);
    capture->namer = namer_create(capture->catalog, &capture->options);
    capture->stacks = stacks_create(capture->catalog, capture->namer);
    capture->steps = step_events_create();
    TRY(calibrate_traps(capture->uprobes, &capture->programs->control->traps));
    return capture->options.starts_with_target ? 0 : pump_start(capture);
}

struct capture *capture_create(const struct capture_options *options, struct catalog *catalog,
                               struct consumer *consumer)
{
    GUARD(capture_destroy) struct capture *capture = NEW(struct capture);
    capture->options = *options;
    capture->options.poll_ms = options->poll_ms ? options->poll_ms : DEFAULT_POLL_MS;
    capture->options.memory_ms = options->memory_ms ? options->memory_ms : DEFAULT_MEMORY_MS;
    capture->catalog = catalog;
    capture->wake_fd = -1;
    capture->running = TABLE_OF(struct process *);
    capture->layouts.capacity = MAX_CODE_MAPPINGS;
    output_init(&capture->output, catalog, consumer);
    return open_capture(capture) < 0 ? NULL : TAKE(capture);
}

/* Silences the programs, starts to take the probes out, and lets held threads go. */
static void stop(struct capture *capture)
{
    if (capture->programs && capture->programs->control)
        __atomic_store_n(&capture->programs->control->is_stopped, true, __ATOMIC_SEQ_CST);
    vector_for_each(process, &capture->processes) {
        probing_stop(capture, *process);
        (*process)->is_stopped = true;
    }
    lease_destroy(TAKE(capture->lease));
}

void capture_destroy(struct capture *capture)
{
    if (!capture)
        return;
    stop(capture);
    while (capture->processes.count)
        follow_forget(capture, *vector_last(&capture->processes));
    launch_deinit(&capture->launch);
    vector_for_each(cgroup, &capture->cgroups)
        close(cgroup->fd);
    step_events_destroy(capture->steps);
    stacks_destroy(capture->stacks);
    namer_destroy(capture->namer);
    files_destroy(capture->files);
    rings_destroy(capture->rings);
    holders_destroy(capture->holders);
    close_guard(&capture->wake_fd);
    programs_destroy(capture->programs);
    uprobes_destroy(capture->uprobes);
    output_deinit(&capture->output);
    table_free(&capture->running);
    ranges_free(&capture->layouts);
    vector_free(&capture->retired_layouts);
    vector_free(&capture->processes);
    vector_free(&capture->cgroups);
    free(capture);
}

int capture_check_processes(struct capture *capture, const pid_t *pids, size_t count,
                            const struct target_options *options)
{
    AUTO(file_list_release) file_list files = open_files_of_families(capture, pids, count);
    /* With no file to look in, adding the process will say why. */
    return files.count
               ? files_check_request(capture->files, options->probes, &files, "If it will be loaded later")
               : 0;
}

/* Catches up first, so that a child that BPF has followed by itself is known. */
static int adopt(struct capture *capture, pid_t pid, const struct target_options *options)
{
    if (!options->ignore_children && capture->processes.count)
        TRY(pump_turn(capture));
    if (!follow_adopt(capture, pid, options))
        return -errno;
    follow_sync(capture);
    return 0;
}

int capture_add_process(struct capture *capture, pid_t pid, const struct target_options *options)
{
    TRY(adopt(capture, pid, options));
    pid_list family = {0};
    vector_push(&family, pid);
    if (!options->ignore_children && proc_add_descendants(&family) < 0)
        output_warn(&capture->output, WARN_HEAP | WARN_STEPS, "Descendants may not have been traced: %s.",
                    error_message());
    for (size_t i = 1; i < family.count; i++) {
        int result = adopt(capture, family.items[i], options);
        if (result < 0 && result != -ESRCH && result != -EEXIST)
            output_warn(&capture->output, WARN_HEAP | WARN_STEPS, "A descendant was not traced: %s.",
                        error_message());
    }
    vector_free(&family);
    return 0;
}

void capture_remove_process(struct capture *capture, pid_t pid)
{
    struct process *process = table_find_pointer(&capture->running, (uint64_t)pid);
    if (process)
        follow_remove(capture, process);
}

/* A process that joins from outside is found up to one scan late. `since` is 0 for those there at the start.
 */
static void scan_cgroup(struct capture *capture, const struct watched_cgroup *cgroup, uint64_t since)
{
    pid_list members = {0};
    if (cgroup_list(cgroup->fd, &members) < 0)
        output_warn(&capture->output, WARN_HEAP | WARN_STEPS,
                    "Processes in the cgroup may not have been traced: %s.", error_message());
    vector_for_each(pid, &members) {
        if (*pid == getpid() || holders_include(capture->holders, *pid) ||
            table_find(&capture->running, (uint64_t)*pid))
            continue;
        int result = adopt(capture, *pid, cgroup->options);
        const struct process *process = table_find_pointer(&capture->running, (uint64_t)*pid);
        if (result == 0 && process && since)
            probing_report_gap(capture, process, since, GAP_NEW_PROCESS);
        else if (result < 0 && result != -ESRCH && result != -EEXIST)
            output_warn(&capture->output, WARN_HEAP | WARN_STEPS,
                        "A process in the cgroup was not traced: %s.", error_message());
    }
    vector_free(&members);
}

int capture_add_cgroup(struct capture *capture, const char *path, const struct target_options *options)
{
    struct watched_cgroup cgroup = {cgroup_open(path), options};
    TRY(cgroup.fd);
    pid_list members = {0};
    int result = cgroup_list(cgroup.fd, &members);
    vector_push(&capture->cgroups, cgroup);
    if (result == 0 && !options->allow_unmatched)
        result = capture_check_processes(capture, members.items, members.count, options);
    vector_free(&members);
    TRY(result);
    capture->last_cgroup_scan = output_now(&capture->output);
    scan_cgroup(capture, &cgroup, 0);
    return pump_start(capture);
}

int capture_poll(struct capture *capture, int wake_fd, int timeout_ms)
{
    pump_wait(capture, wake_fd, timeout_ms);
    TRY(pump_turn(capture));
    uint64_t now = output_now(&capture->output), since = capture->last_cgroup_scan;
    if (capture->cgroups.count && now - since >= CGROUP_SCAN_NS) {
        capture->last_cgroup_scan = now;
        vector_for_each(cgroup, &capture->cgroups)
            scan_cgroup(capture, cgroup, since);
    }
    return capture->command_has_failed ? launch_explain_failure(&capture->launch) : 0;
}

bool capture_has_targets(const struct capture *capture)
{
    return capture->processes.count || capture->cgroups.count;
}

static void warn_of_unmatched(struct capture *capture)
{
    for (unsigned group = GROUP_FIRST_STEP; capture->request && group < GROUP_LIMIT; group++) {
        const char *name = probe_request_group_name(capture->request, group);
        if (name && strncmp(name, "--step ", strlen("--step ")) == 0 &&
            !(capture->matched_groups >> group & 1))
            output_warn(&capture->output, WARN_STEPS,
                        "%s matched nothing in any traced process; `heapstep list` shows what can be probed.",
                        name);
    }
}

int capture_finish(struct capture *capture, enum end_reason reason)
{
    vector_for_each(process, &capture->processes) {
        readings_take(capture, *process);
        moved_text_sweep(capture, *process);
    }
    stop(capture);
    uint64_t stopped = output_now(&capture->output);
    warn_of_unmatched(capture);
    TRY(pump_drain(capture));
    output_emit(&capture->output, stopped, EVENT_END, 0, 0)->end.reason = (uint8_t)reason;
    return output_advance(&capture->output, 0);
}
