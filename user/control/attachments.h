/*
 * The uprobes that one process has. An attachment is those of one group in one file, which are placed and
 * removed together. abi/probes.h explains the tickets by which probes that are on their way out are muted.
 */
#pragma once

#include "code/file_plans.h"
#include "control/process.h"

/* Gives the process its first ticket. */
struct attachments *attachments_create(const struct process *process);
/* They must all have been removed. */
void attachments_destroy(struct attachments *attachments);

/* One that fails is remembered without its probes, and so is not tried again. */
int attachments_add(const struct process *process, struct file *file, const struct file_plan *plan,
                    unsigned group);
/* Remembers one in that way without trying. */
void attachments_add_refused(const struct process *process, struct file *file, unsigned group);

/* The groups that have been tried in the file, and those that have probes there. NULL is any file. */
uint64_t attachments_tried(const struct process *process, const struct file *file);
uint64_t attachments_placed(const struct process *process, const struct file *file);

/* Unless it `is_urgent`, as when the probes still cost the process time, closing them may be put off. */
void attachments_remove_groups(const struct process *process, uint64_t groups, bool is_urgent);
void attachments_remove_unmapped(const struct process *process, const file_list *mapped);
/* Appends the files in which hooks stand in for the group's probes, or else those that have the probes. */
void attachments_list_files(const struct process *process, unsigned group, bool are_hooked, file_list *files);
/*
 * Mutes those probes, and keeps them from being placed again. They are closed at once unless they
 * `are_lifted` already; see hooks/lifting.h.
 */
void attachments_leave_to_hooks(const struct process *process, struct file *file, unsigned group,
                                bool are_lifted);
/* Lets them be placed again, in every file. */
void attachments_take_back_from_hooks(const struct process *process, unsigned group);
/* Takes the probes out of every file but the system's runtimes, for good. */
void attachments_withdraw(const struct process *process);

/*
 * A probe is bound to one thread, and goes silent when that exits. This binds them all to another. It calls
 * `attach_file` for each file, and only when the new probes are in place does it mute and remove the old.
 */
void attachments_rebind(struct process *process, pid_t tid,
                        void (*attach_file)(struct process *process, struct file *file));

/* Some probes that it should have had have been missing from `since` on, and will not come. */
void attachments_mark_incomplete(const struct process *process, uint64_t since);
/* The earliest such time, or 0. It is reported once. */
uint64_t attachments_take_incomplete(const struct process *process);
