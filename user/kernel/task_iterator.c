#include "kernel/task_iterator.h"

#include <string.h>

static struct bpf_link *attach(const struct bpf_program *program, pid_t pid, pid_t tid)
{
    /* An initializer would leave the bytes of the larger members undefined, and the kernel checks them. */
    union bpf_iter_link_info scope;
    memset(&scope, 0, sizeof(scope));
    scope.task.pid = (uint32_t)pid;
    scope.task.tid = (uint32_t)tid;
    /* libbpf checks the padding too, and its own LIBBPF_OPTS leaves that undefined. */
    struct bpf_iter_attach_opts options;
    memset(&options, 0, sizeof(options));
    options.sz = sizeof(options);
    options.link_info = &scope;
    options.link_info_len = sizeof(scope);
    return bpf_program__attach_iter(program, &options);
}

struct bpf_link *task_iterator_attach(const struct bpf_program *program, pid_t pid)
{
    return attach(program, pid, 0);
}

struct bpf_link *task_iterator_attach_thread(const struct bpf_program *program, pid_t tid)
{
    return attach(program, 0, tid);
}
