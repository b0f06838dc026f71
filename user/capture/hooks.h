/* The tracepoints and perf events. Unlike uprobes, they run for every thread on the host. */
#pragma once

#include "capture/capture.h"
#include "hold/holders.h"

/* On exit and exec; shared.bpf.h tells why there are copies. */
enum {
    TASK_HOOK_COUNT = 2,
    TASK_HOOK_COPIES = 3
};

enum {
    SCHEDULER_HOOK_COUNT = 3
};

struct hooks {
    struct heapstep_bpf *skeleton;
    VECTOR(struct bpf_link *) links;
    struct bpf_link *scheduler_links[SCHEDULER_HOOK_COUNT];
    size_t text_guard_count;
    uint64_t misses[TASK_HOOK_COUNT][TASK_HOOK_COPIES];
};

int hooks_attach(struct hooks *hooks, struct heapstep_bpf *skeleton, const struct capture_options *options);
void hooks_detach(struct hooks *hooks);

/* The scheduler's start attached, if they are loaded. Either call may be repeated. */
int hooks_attach_scheduler(struct hooks *hooks);
void hooks_detach_scheduler(struct hooks *hooks);

/* Attaches the hooks on system calls, unless they are there already. They stay to the end. */
int hooks_attach_text_guard(struct hooks *hooks, struct holders *holders);

/* Whether the kernel has skipped every copy of a hook since the last call, for whatever task. */
bool hooks_may_have_missed_task(struct hooks *hooks);
