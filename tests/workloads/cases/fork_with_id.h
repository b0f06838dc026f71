// Apart from family.h, since it needs the kernel's headers.
#pragma once
#include "family.h"
#include <linux/sched.h>
#include <signal.h>
#include <sys/syscall.h>

static inline pid_t fork_with_id(pid_t id)
{
    struct clone_args request = {.exit_signal = SIGCHLD, .set_tid = (unsigned long)&id, .set_tid_size = 1};
    return syscall(SYS_clone3, &request, sizeof request);
}
