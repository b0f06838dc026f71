/* Attaches BPF task iterators. Private to this folder. */
#pragma once

#include <bpf/libbpf.h>
#include <sys/types.h>

#include "base/guard.h"

DEFINE_GUARD(struct bpf_link *, bpf_link__destroy)

/*
 * Over the threads of one process, or with a pid of 0 over all of the machine's. A walk of one process ends
 * early if the thread that it has reached exits. Both functions return NULL with errno set.
 */
struct bpf_link *task_iterator_attach(const struct bpf_program *program, pid_t pid);
/* Over one thread. Before Linux 6.12 it may find only a process's leader, unless the fix was backported. */
struct bpf_link *task_iterator_attach_thread(const struct bpf_program *program, pid_t tid);
