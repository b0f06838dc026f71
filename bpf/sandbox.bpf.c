/* Reads what restricts a thread's system calls. abi/sandbox.h has the protocol. */
#include "shared.bpf.h"

#include "abi/sandbox.h"

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} sandbox_thread SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct sandbox_filters);
} sandbox_filters SEC(".maps");

/* Every read is checked, since a failed one gives NULL, which would pass for the end of the list. */
#define READ_FAILS(variable, field) (bpf_core_read(&(variable), sizeof(variable), &(field)) != 0)

/* The progress is kept in the map, because before Linux 6.7 the verifier follows only a loop's first turn. */
static long copy_filter(__u32 turn, struct seccomp_filter **next)
{
    struct sandbox_filters *copies = array_at(&sandbox_filters, 0);
    struct seccomp_filter *filter = *next;
    struct bpf_prog *program;
    struct sock_fprog_kern *original;
    void *instructions;
    __u16 stored_length;
    /* The kernel keeps the original only with CONFIG_CHECKPOINT_RESTORE. */
    if (!copies || READ_FAILS(program, filter->prog) || READ_FAILS(original, program->orig_prog) ||
        !original || READ_FAILS(stored_length, original->len) || READ_FAILS(instructions, original->filter))
        return 1;
    __u64 at = copies->word_count, length = stored_length;
    if (at >= FILTERS_MAX_WORDS || length > FILTER_MAX_LENGTH)
        return 1;
    copies->words[at] = length;
    if (bpf_probe_read_kernel(&copies->words[at + 1], length * sizeof(__u64), instructions) != 0 ||
        READ_FAILS(filter, filter->prev))
        return 1;
    copies->word_count = at + 1 + length;
    copies->is_whole = !filter;
    *next = filter;
    return !filter;
}

/* A filter never changes, and a thread keeps all that it has until it exits. */
static __always_inline bool copy_filters(struct task_struct *task)
{
    struct sandbox_filters *copies = array_at(&sandbox_filters, 0);
    struct seccomp_filter *next;
    if (!copies || READ_FAILS(next, task->seccomp.filter) || !next)
        return false;
    copies->word_count = 0;
    copies->is_whole = false;
    bpf_loop(FILTERS_MAX_WORDS, copy_filter, &next, 0);
    return copies->is_whole;
}

static __always_inline bool has_user_dispatch(struct task_struct *task)
{
    if (!bpf_core_field_exists(task->thread_info.syscall_work))
        return false;
    __u64 bit = SYSCALL_WORK_BIT_SYSCALL_USER_DISPATCH;
    if (bpf_core_enum_value_exists(enum syscall_work_bit, SYSCALL_WORK_BIT_SYSCALL_USER_DISPATCH))
        bit = bpf_core_enum_value(enum syscall_work_bit, SYSCALL_WORK_BIT_SYSCALL_USER_DISPATCH);
    return task->thread_info.syscall_work >> bit & 1;
}

SEC("iter/task")
int read_sandbox(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task, *reader = bpf_get_current_task_btf();
    if (!task)
        return 0;
    struct globals *globals = array_at(&global_state, 0);
    if (!globals)
        return 0;
    globals->pid_level = reader->thread_pid->level;
    const __u32 *wanted = array_at(&sandbox_thread, 0);
    if (!wanted || *wanted != visible_tid(globals, task))
        return 0;
    struct sandbox sandbox = {.thread_flags = task->thread_info.flags,
                              .reader_flags = reader->thread_info.flags,
                              .has_user_dispatch = has_user_dispatch(task)};
    if (bpf_core_field_exists(task->seccomp.mode)) {
        sandbox.seccomp_mode = task->seccomp.mode;
        sandbox.are_filters_whole = copy_filters(task);
    }
    /* Last, as a thread that began to exit meanwhile may have freed the filters while they were copied. */
    sandbox.is_exiting = (BPF_CORE_READ(task, flags) & PF_EXITING) != 0;
    bpf_seq_write(context->meta->seq, &sandbox, sizeof(sandbox));
    return 0;
}
