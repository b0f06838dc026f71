/*
 * Control keeps the traced processes as they are now: it follows their forks, execs and exits, places their
 * probes, holds a command's threads meanwhile, and keeps each process within its budget. It sees a process's
 * records as soon as they are scanned, ahead of the decoder, and tells the decoder what it has done only
 * through the side band.
 */
#pragma once

#include "code/code.h"
#include "control/hooks/hook_rings.h"
#include "control/hooks/restore.h"
#include "control/options.h"

struct control;

/* The kernel must be loaded. */
struct control *control_create(const struct kernel *kernel, struct code *code, struct catalog *catalog,
                               struct sideband *sideband, const struct kernel_options *options);
/* Lets every target go. */
void control_destroy(struct control *control);

/*
 * A process is adopted in two steps, so that none is traced while another's files are still being read. The
 * first does that slow work, and returns its slot: -EEXIST if it is traced already, -ESRCH if it is gone.
 * After the second its threads are traced, and its probes follow at the next control_update_probes(). Instead
 * of the second, it may be forgotten.
 */
int control_prepare(struct control *control, pid_t pid, enum arrival arrival,
                    const struct target_options *options);
int control_adopt(struct control *control, uint32_t slot);
/* Stops tracing it, if it is traced. Its events end as if it had exited. */
void control_detach(struct control *control, pid_t pid);
/* It has run without probes since then, as it was found late. */
void control_report_late(struct control *control, pid_t pid, uint64_t since);
/* Whether it is traced already, or is one of heapstep's own. */
bool control_knows(const struct control *control, pid_t pid);
/* Even ones that have exited, until their last records are decoded. */
bool control_has_processes(const struct control *control);

/* Fails if the options insist on hooks, and a process cannot take them. */
int control_check_hooks(const struct control *control);
struct hook_rings *control_hook_rings(const struct control *control);

/* The command, if there is one. */
struct launched *control_launched(const struct control *control);

/* One turn of the loop calls these, in this order. The first takes the records of RING_PROCESS. */
void control_on_record(struct control *control, const struct record *record);
void control_update_probes(struct control *control);
/* The slot's last record has been decoded. */
void control_forget(struct control *control, uint32_t slot);
/* Gives hooks that have begun to sample the blocks that were seen before; see abi/hooks.h. */
typedef void (*block_lister)(void *context, uint32_t slot, block_keys *blocks);
void control_hand_over_blocks(struct control *control, uint64_t decoded_until, block_lister list,
                              void *context);
/* Lets go the threads whose probes are in place, and whose earlier records have been decoded. */
void control_answer_holds(struct control *control, uint64_t decoded_until);
/* `is_behind`: some records could not be read yet. */
void control_tidy(struct control *control, bool is_behind);
/* Whether a thread or an update is waiting, so that the next turn should come at once. */
bool control_is_pressed(const struct control *control);

/* The loop calls each of these at its own interval. */
void control_enforce_budgets(struct control *control);
void control_tick_runtimes(struct control *control);
void control_take_readings(struct control *control);

/* Running totals, over all processes past and present. */
struct cost_totals {
    uint64_t hook_ns, refilling_ns, busiest_ns; /* as in EVENT_COST_PARTS */
    uint64_t probe_ns, probe_hits, target_cpu_ns;
    uint64_t holding_cpu_ns; /* of the holders, and of threads while they were parked */
};

struct cost_totals control_costs(const struct control *control);

typedef VECTOR(struct task_record) task_records;

/*
 * Makes up the last record, dated `time`, of each process that seems to have ended without one, at this call
 * and at the one before. BPF's count of its threads tells if the record was lost; if the kernel may have
 * hidden the exit itself, `asks_proc`. The caller frees the list.
 */
task_records control_find_missed_exits(struct control *control, uint64_t time, bool asks_proc);

/* The end of a capture: a last look at each process, and then no more probes or holds. */
void control_take_last_look(struct control *control);
void control_stop(struct control *control);
void control_forget_all(struct control *control);
/* The groups that any file of any process has had probes of. */
uint64_t control_matched_groups(const struct control *control);
