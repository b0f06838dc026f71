/* What kept others waiting in a Python process: a thread that held the GIL, or a task its event loop. */
#pragma once

#include "base/vector.h"
#include "event/event.h"

/* In the place of a wait's reason: it was running. */
#define BLOCKER_ON_CPU UINT32_MAX

struct blocker {
    uint32_t pid, tid; /* `tid` is 0 for a holder that is not known */
    string_id thread_name;
    stack_id stack;       /* or 0 */
    string_id task;       /* on a loop: its coroutine, or the callback */
    uint32_t reason;      /* on a loop: why the task kept it, as an enum wait_reason or BLOCKER_ON_CPU */
    uint64_t count, time; /* of the waits, or of the CPU samples */
    uint64_t longest;     /* of the waits */
};

typedef VECTOR(struct blocker) blocker_list;
