/* Keeps the set of traced threads: adopts those that user space names, and follows their descendants. */
#include "hold.bpf.h"

/* Unused entries of `processes`. User space puts one back when it has read the last of its records. */
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, MAX_PROCESSES);
    __type(value, __u32);
} free_slots SEC(".maps");

/* For one run of each iterator: the processes to adopt, by pid, and the slots to let go. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, __u32);
    __type(value, __u32);
} wanted_slots SEC(".maps");

static __always_inline void count_in_filter(__u32 kernel_tid, __s64 change)
{
    __s64 *count = thread_filter_at(kernel_tid);
    if (count)
        __sync_fetch_and_add(count, change);
}

/* The filter counts a thread for at least as long as the table holds it. */
static __always_inline int insert_thread(__u32 kernel_tid, const struct thread *thread)
{
    count_in_filter(kernel_tid, 1);
    int error = insert_new(&threads, &kernel_tid, thread);
    if (error)
        count_in_filter(kernel_tid, -1);
    return error;
}

static __always_inline bool delete_thread(__u32 kernel_tid)
{
    if ((int)bpf_map_delete_elem(&threads, &kernel_tid) != 0)
        return false;
    count_in_filter(kernel_tid, -1);
    return true;
}

static __always_inline struct task_record *begin(const struct traced *traced, enum record_type type,
                                                 struct task_struct *task)
{
    struct task_record *record = record_begin(traced, RING_PROCESS, type, sizeof(*record), LOSS_PROCESS_RING);
    if (!record)
        return 0;
    record->pid = visible_pid(traced->globals, task);
    record->cpu_ns = task->se.sum_exec_runtime;
    record->value = record->hold = 0;
    record->thread_pointer = THREAD_POINTER(task);
    __builtin_memcpy(record->name, task->comm, TASK_NAME_SIZE);
    return record;
}

/* Returns the record of its start, for the caller to submit; or NULL if the thread was not added. */
static __always_inline struct task_record *add_thread(struct globals *globals, struct task_struct *task,
                                                      __u32 slot, __u8 flags)
{
    struct thread thread = {.tid = visible_tid(globals, task), .slot = slot, .throttled_ns = ~0ULL};
    struct traced traced = {globals, &thread, array_at(&processes, slot)};
    if (!traced.process)
        return 0;
    thread.waker.flags = SCHED_OTHER_IDLE;
    thread.cost_random = bpf_get_prandom_u32();
    thread.is_wait_traced = globals->sched_period == 1 && !(flags & TASK_ON_CPU);
    /* Reserved first, so that it comes before every other record of the thread. */
    struct task_record *record = begin(&traced, RECORD_THREAD_START, task);
    if (!record)
        return 0;
    int error = insert_thread(task->pid, &thread);
    if (error) {
        if (error != -EEXIST)
            count_lost(globals, LOSS_THREAD_TABLE);
        bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
        return 0;
    }
    __sync_fetch_and_add(&traced.process->thread_count, 1);
    record->record.flags = flags;
    return record;
}

static __always_inline void add_sibling(const struct traced *creator, struct task_struct *task)
{
    struct task_record *record = add_thread(creator->globals, task, creator->thread->slot, 0);
    if (!record)
        return;
    record->cpu_ns = 0; /* still its creator's */
    record_submit(creator, RING_PROCESS, record);
}

static __always_inline void add_child(const struct traced *parent, struct task_struct *task, bool can_hold)
{
    __u32 slot;
    struct traced known;
    if (parent->process->inherited.flags & PROCESS_IGNORE_CHILDREN || traced_find(&known, task->pid))
        return;
    if (bpf_map_pop_elem(&free_slots, &slot) != 0) {
        if (!can_hold) /* or it would be counted again by the hook that comes next */
            count_lost(parent->globals, LOSS_PROCESS_TABLE);
        return;
    }
    struct process_state *child = array_at(&processes, slot);
    if (!child)
        return;
    __u8 flags = TASK_FIRST | (task->mm == bpf_get_current_task_btf()->mm ? TASK_SHARES_VM : 0);
    struct task_record *record = add_thread(parent->globals, task, slot, flags);
    if (!record) {
        bpf_map_push_elem(&free_slots, &slot, 0);
        return;
    }
    /* Only now, so that a slot which went back above is still all zeros. The child has yet to run. */
    child->inherited = parent->process->inherited;
    child->serial = next_id(parent->globals);
    record->value = parent->thread->slot;
    record->cpu_ns = 0;
    parent->process->hold.last_child = slot + 1;
    if (can_hold)
        hold_in_tracepoint(parent->globals, child, task, record);
    else
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

/* The child cannot run until this returns, so this is where it can be held. */
static __always_inline int handle_fork(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[1];
    struct traced parent;
    if (task->pid == task->tgid && traced_find_current(&parent) && is_held(parent.process))
        add_child(&parent, task, true);
    return 0;
}

HOOK_WITH_SPARES(sched_process_fork, on_fork, handle_fork)

/* The creator runs this one with interrupts off, so it is never skipped; but nothing may wait in it. */
SEC("tp_btf/sched_wakeup_new")
int on_new_task(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct traced creator;
    if (!traced_find_current(&creator))
        return 0;
    if (task->pid != task->tgid)
        add_sibling(&creator, task);
    else
        add_child(&creator, task, false);
    return 0;
}

static __always_inline int handle_exec(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    __u32 former_key = arguments[1], key = task->pid;
    struct traced traced;
    if (!traced_find(&traced, former_key) || traced.thread->last_exec == task->self_exec_id)
        return 0;
    traced.thread->last_exec = task->self_exec_id;
    traced.process->inherited.image = next_id(traced.globals);
    traced.process->is_unloading = false;
    __builtin_memset(&traced.process->hooks, 0, sizeof(traced.process->hooks));
    __builtin_memset(traced.process->inherited.runtimes, 0, sizeof(traced.process->inherited.runtimes));

    /* A thread that execs takes over the id of its leader. */
    struct thread thread = *traced.thread;
    __u32 former_tid = thread.tid;
    if (key != former_key) {
        thread.tid = visible_tid(traced.globals, task);
        delete_thread(former_key);
        delete_thread(key); /* still there if the leader's exit was missed */
        if (insert_thread(key, &thread) != 0)
            count_lost(traced.globals, LOSS_THREAD_TABLE);
    }
    traced.thread = &thread;
    text_guard_on_exec(thread.tid);
    struct task_record *record = begin(&traced, RECORD_EXEC, task);
    if (!record)
        return 0;
    record->value = former_tid;
    hold_in_tracepoint(traced.globals, traced.process, task, record);
    return 0;
}

HOOK_WITH_SPARES(sched_process_exec, on_exec, handle_exec)

SEC("tp_btf/task_rename")
int on_rename(__u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct traced traced;
    if (!traced_find(&traced, task->pid))
        return 0;
    struct task_record *record = begin(&traced, RECORD_THREAD_NAME, task);
    if (!record)
        return 0;
    bpf_probe_read_kernel_str(record->name, TASK_NAME_SIZE, (void *)arguments[1]);
    record_submit(&traced, RING_PROCESS, record);
    return 0;
}

static __always_inline void remove_thread(const struct traced *traced, struct task_struct *task)
{
    /* Whoever deletes the entry reports the exit; the adopting iterator may be trying to as well. */
    struct thread thread = *traced->thread;
    struct traced gone = {traced->globals, &thread, traced->process};
    if (!delete_thread(task->pid))
        return;
    struct task_record *record = begin(&gone, RECORD_THREAD_EXIT, task);
    bool is_last = __sync_fetch_and_add(&traced->process->thread_count, -1) == 1;
    if (!record)
        return;
    struct signal_struct *group = task->signal;
    bool is_alone = !(group->flags & SIGNAL_GROUP_EXIT) && !group->group_exec_task;
    record->record.flags =
        (is_last ? TASK_LAST : 0) | (is_alone ? TASK_ALONE : 0) | (group->oom_mm ? TASK_OOM_VICTIM : 0);
    record->value = task->exit_code;
    /* Read again, so that the last thread's record is the latest. */
    if (is_last)
        record->record.time = bpf_ktime_get_ns();
    bool is_urgent = is_last || task->pid == task->tgid;
    bpf_ringbuf_submit(record, is_urgent ? BPF_RB_FORCE_WAKEUP : wakeup_flag(traced->globals, RING_PROCESS));
}

static __always_inline int handle_exit(const __u64 *arguments)
{
    struct task_struct *task = (void *)arguments[0];
    struct traced traced;
    if (!traced_find(&traced, task->pid))
        return 0;
    /* Older kernels have released the memory by now. */
    struct mm_struct *mm = task->mm;
    if (mm && traced.process->thread_count == 1)
        send_memory(&traced, mm);
    remove_thread(&traced, task);
    return 0;
}

HOOK_WITH_SPARES(sched_process_exit, on_task_exit, handle_exit)

/* Visits the tasks of the reader's pid namespace, whose ids user space can then use as they are. */
SEC("iter/task")
int adopt_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    if (!task || task->flags & (PF_EXITING | PF_KTHREAD))
        return 0;
    struct globals *globals = array_at(&global_state, 0);
    if (!globals)
        return 0;
    globals->pid_level = bpf_get_current_task_btf()->thread_pid->level;
    __u32 pid = visible_pid(globals, task);
    const __u32 *slot = bpf_map_lookup_elem(&wanted_slots, &pid);
    if (!slot)
        return 0;
    __u8 flags = task->__state != TASK_RUNNING ? TASK_ASLEEP : 0;
    if (task_is_on_cpu(task))
        flags = TASK_ON_CPU;
    struct task_record *record = add_thread(globals, task, *slot, flags);
    if (!record)
        return 0;
    bpf_ringbuf_submit(record, wakeup_flag(globals, RING_PROCESS));
    /* If it began to exit meanwhile, its tracepoint may already have passed. */
    struct traced traced;
    if (BPF_CORE_READ(task, flags) & PF_EXITING && traced_find(&traced, task->pid))
        remove_thread(&traced, task);
    return 0;
}

SEC("iter/task")
int release_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct traced traced;
    if (!task || !traced_find(&traced, task->pid))
        return 0;
    __u32 slot = traced.thread->slot;
    if (bpf_map_lookup_elem(&wanted_slots, &slot))
        remove_thread(&traced, task);
    return 0;
}
