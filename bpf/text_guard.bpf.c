/*
 * Keeps alive a program that copies its own code, as some do to get it onto huge pages.
 *
 * The copy has our breakpoints in it, and the kernel knows them only in the file's own mapping; elsewhere
 * they raise SIGTRAP. So when a system call is about to put other memory in the place of probed text, or to
 * make that memory executable, a holder first restores the original bytes in the copy. Such programs often
 * avoid the C library, whose code may be moving too, so the calls are watched in the kernel. That slows every
 * system call on the host a little, and these hooks are attached only when a target shows signs of it.
 *
 * Nothing here depends on the main process, so it goes on working while heapstep is stopped, and just after
 * it ends.
 */
#include "hold.bpf.h"

/* By pid. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, __u32);
    __type(value, struct text_guards);
} text_guards SEC(".maps");

/* Probes survive an exec, but the new program's files will lie somewhere else. */
__hidden __noinline void text_guard_on_exec(__u32 pid)
{
    struct text_guards *guards = bpf_map_lookup_elem(&text_guards, &pid);
    if (!guards)
        return;
    guards->files[0].start = 0;
    guards->files[0].end = ~0ULL;
}

static __always_inline const struct text_guard *find_guard(const struct globals *globals,
                                                           struct task_struct *task, __u64 start, __u64 size)
{
    struct task_struct *parent = task->real_parent;
    __u32 pid = visible_pid(globals, task);
    const struct text_guards *guards = bpf_map_lookup_elem(&text_guards, &pid);
    /* A new child has its parent's breakpoints before user space has heard of it, unless it has exec'd. */
    if (!guards && task->self_exec_id == parent->self_exec_id) {
        pid = visible_pid(globals, parent);
        guards = bpf_map_lookup_elem(&text_guards, &pid);
    }
    for (int i = 0; guards && i < MAX_GUARDED_FILES; i++)
        if (start < guards->files[i].end && start + size > guards->files[i].start)
            return &guards->files[i];
    return 0;
}

struct claim {
    __u64 *progress;
    __u64 wanted;
};

static long try_claim(__u32 turn, const struct claim *claim)
{
    return __sync_val_compare_and_swap(claim->progress, 0, claim->wanted) == 0;
}

static __noinline void repair_if_guarded(__u64 from, __u64 to, __u64 size)
{
    struct globals *globals = array_at(&global_state, 0);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!globals || !find_guard(globals, task, to, size))
        return;
    struct hold_request request = {.id = new_request_id(globals),
                                   .kind = REQUEST_REPAIR,
                                   .pid = visible_tid(globals, task),
                                   .repair = {from, to, from ? size : 0, bpf_ktime_get_ns()}};
    /* Another process may be having its own text repaired. If that takes long, this one goes first. */
    struct claim claim = {&globals->holds.repair, request.id | REQUEST_WANTED};
    if (bpf_loop(LOOP_MAX_TURNS / 8, try_claim, &claim, 0) == LOOP_MAX_TURNS / 8)
        globals->holds.repair = claim.wanted;
    request_send(globals, &request);
    request_spin(globals, &globals->holds.repair, &request, task);
}

/* Has user space look at the map again, and report what is no longer probed. */
static __noinline void report_if_guarded(__u64 start, __u64 size)
{
    struct traced traced;
    if (!traced_find_current(&traced))
        return;
    /* Just after an exec, this is only the loader at work. */
    const struct text_guard *guard = find_guard(traced.globals, bpf_get_current_task_btf(), start, size);
    if (!guard || !guard->start)
        return;
    struct task_record *record =
        record_begin(&traced, RING_PROCESS, RECORD_LIBRARIES, sizeof(*record), LOSS_PROCESS_RING);
    if (!record)
        return;
    record->hold = 0;
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

SEC("tp_btf/sys_enter")
int on_syscall(__u64 *arguments)
{
    long number = (long)arguments[1];
    if (number != SYS_mremap && number != SYS_mprotect)
        return 0;
    const struct user_registers *regs = task_registers(bpf_get_current_task_btf());
    const __u64 given[] = SYSCALL_ARGUMENTS(regs);
    if (number == SYS_mremap && given[3] & MREMAP_FIXED)
        repair_if_guarded(given[0], given[4], given[2]);
    else if (number == SYS_mprotect && given[2] & PROT_EXEC)
        repair_if_guarded(0, given[0], given[1]);
    return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_return(__u64 *arguments)
{
    const struct user_registers *regs = task_registers(bpf_get_current_task_btf());
    long number = current_syscall(regs);
    if (number != SYS_mremap && number != SYS_mprotect && number != SYS_mmap)
        return 0;
    const __u64 given[] = SYSCALL_ARGUMENTS(regs);
    /* The copy may be in a file, such as one of hugetlbfs, which cannot be reached until it is mapped. */
    bool maps_copy =
        number == SYS_mmap && (given[3] & (MAP_FIXED | MAP_ANONYMOUS)) == MAP_FIXED && given[2] & PROT_EXEC;
    if (maps_copy)
        repair_if_guarded(0, given[0], given[1]);
    if (maps_copy || (number == SYS_mprotect && given[2] & PROT_EXEC))
        report_if_guarded(given[0], given[1]);
    else if (number == SYS_mremap && given[3] & MREMAP_FIXED)
        report_if_guarded(given[4], given[2]);
    return 0;
}
