/* Attaches uprobes to one process in the best style that the kernel has, and closes them off the main thread.
 */
#pragma once

#include "base/vector.h"
#include "kernel/kernel.h"

struct uprobe_point {
    uint64_t file_offset, semaphore_offset, cookie;
    bool has_return_probe;
};

typedef VECTOR(struct uprobe_point) uprobe_points;
typedef VECTOR(int) link_list;

struct uprobes *uprobes_create(struct programs *programs);
/* Waits until every detached probe is gone. */
void uprobes_destroy(struct uprobes *uprobes);

/* `tid` is the process's leader or, once that has exited, another thread. All or nothing. */
int uprobes_attach(struct uprobes *uprobes, int file_fd, pid_t pid, pid_t tid, const uprobe_points *points,
                   link_list *links);
/* Empties the list. Unless the probes still cost someone time, closing them may be put off. */
void uprobes_detach(struct uprobes *uprobes, link_list *links, bool is_urgent);
/*
 * The same, for probes that are being replaced while their process waits. The next thread may be about to
 * leave too, so if closing them would hold up the attach that it waits for, that is put off.
 */
void uprobes_detach_replaced(struct uprobes *uprobes, link_list *links, bool were_bound_to_leader);
/* Whether each probe is a perf event, as before Linux 6.6. */
bool uprobes_are_classic(const struct uprobes *uprobes);
/* Whether probes that were detached a while ago may still be in place, as they are waiting for their turn. */
bool uprobes_have_backlog(const struct uprobes *uprobes);
/* Call it now and then, to close what was put off. Less is closed while a thread `may_park` for probes. */
void uprobes_tidy(struct uprobes *uprobes, bool may_park);
