/* The maps and helpers that all the programs share. The maps are weak, so the linker keeps one of each. */
#pragma once

#include "arch.bpf.h"

#define SHARED_ARRAY(name, value_type, count)                                                                \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                                    \
        __uint(map_flags, BPF_F_MMAPABLE);                                                                   \
        __uint(max_entries, count);                                                                          \
        __type(key, __u32);                                                                                  \
        __type(value, value_type);                                                                           \
    } name __weak SEC(".maps")

/* User space sets the sizes. */
#define RING(name)                                                                                           \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                                  \
        __uint(max_entries, 4096);                                                                           \
    } name __weak SEC(".maps")

RING(process_ring);
RING(step_ring);
RING(sched_ring);
RING(heap_ring);
RING(stack_ring);
SHARED_ARRAY(controls, struct control, 1);
SHARED_ARRAY(processes, struct process_state, MAX_PROCESSES);

struct thread {
    __u32 tid; /* in the tracer's pid namespace */
    __u16 slot;
    __u8 is_wait_traced, waker_is_idle;
    __u64 throttled_ns; /* of its cgroups, when it last became runnable */
    __u64 hold_time;
    __u64 last_child, last_exec; /* by which the spare hooks know what has been handled */
    __u64 probe_sp, probe_ip;    /* where it last hit a probe */
    __u32 waker_tid;
    __u32 probe_reach; /* how far past probe_ip the kernel may move it */
    char waker_name[TASK_NAME_SIZE];
};

/* Every traced thread, by its id in the first pid namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_THREADS);
    __type(key, __u32);
    __type(value, struct thread);
} threads __weak SEC(".maps");

/* The traced thread that a program is working for. */
struct subject {
    struct control *control;
    struct thread *thread;
    struct process_state *process;
};

static __always_inline void *array_at(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

static __always_inline bool subject_find(struct subject *subject, __u32 kernel_tid)
{
    subject->thread = bpf_map_lookup_elem(&threads, &kernel_tid);
    if (!subject->thread)
        return false;
    subject->process = array_at(&processes, subject->thread->slot);
    subject->control = array_at(&controls, 0);
    if (!subject->process)
        return false;
    barrier_var(subject->control); /* or clang tests both pointers with one OR, which the verifier rejects */
    return subject->control && !subject->control->is_stopped;
}

static __always_inline bool subject_find_current(struct subject *subject)
{
    return subject_find(subject, (__u32)bpf_get_current_pid_tgid());
}

/* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): libbpf's macro covers every size that CO-RE can
 * give. */
static __always_inline bool task_is_on_cpu(struct task_struct *task)
{
    return bpf_core_field_exists(task->on_cpu) && BPF_CORE_READ_BITFIELD(task, on_cpu);
}

static __always_inline bool task_waits_for_io(struct task_struct *task)
{
    return BPF_CORE_READ_BITFIELD(task, in_iowait);
}

/* An exiting task's memory may be gone, and one in execve has registers that belong to neither image. */
static __always_inline bool has_user_stack(struct task_struct *task)
{
    return !(task->flags & PF_EXITING) && !BPF_CORE_READ_BITFIELD(task, in_execve);
}
/* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */

static __always_inline void count_lost(struct control *control, enum lost cause)
{
    __sync_fetch_and_add(&control->lost[cause], 1);
}

static __always_inline __u32 next_id(struct control *control)
{
    return __sync_fetch_and_add(&control->next_id, 1);
}

/* As the tracer sees it; 0 if the task is outside the tracer's pid namespace. */
static __always_inline __u32 visible_tid(const struct control *control, struct task_struct *task)
{
    __u32 level = control->pid_level;
    if (level == 0)
        return task->pid;
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    int number = 0;
    if (BPF_CORE_READ(pid, level) >= level)
        bpf_probe_read_kernel(&number, sizeof(number),
                              (void *)pid + bpf_core_field_offset(pid->numbers) +
                                  level * bpf_core_type_size(struct upid));
    return number;
}

static __always_inline void *ring_map(enum ring ring)
{
    switch (ring) {
    case RING_PROCESS:
        return &process_ring;
    case RING_STEP:
        return &step_ring;
    case RING_SCHED:
        return &sched_ring;
    case RING_HEAP:
        return &heap_ring;
    default:
        return &stack_ring;
    }
}

static __always_inline void record_init(struct record *record, const struct thread *thread,
                                        enum record_type type)
{
    record->time = bpf_ktime_get_ns();
    record->tid = thread->tid;
    record->slot = thread->slot;
    record->type = type;
    record->flags = 0;
}

static __always_inline void *record_begin(const struct subject *subject, enum ring ring,
                                          enum record_type type, __u64 size, enum lost cause)
{
    struct record *record = bpf_ringbuf_reserve(ring_map(ring), size, 0);
    if (record)
        record_init(record, subject->thread, type);
    else
        count_lost(subject->control, cause);
    return record;
}

static __always_inline bool ring_is_filled(const struct control *control, enum ring ring, __u32 eighths)
{
    return bpf_ringbuf_query(ring_map(ring), BPF_RB_AVAIL_DATA) * 8 > control->ring_bytes[ring] * eighths;
}

/* The reader also wakes by timer, so it is woken only once a ring starts to fill. */
static __always_inline __u64 wakeup_flag(struct control *control, enum ring ring)
{
    if (!control->reader_asleep || !ring_is_filled(control, ring, 1))
        return BPF_RB_NO_WAKEUP;
    control->reader_asleep = false;
    return BPF_RB_FORCE_WAKEUP;
}

static __always_inline void record_submit(const struct subject *subject, enum ring ring, void *record)
{
    bpf_ringbuf_submit(record, wakeup_flag(subject->control, ring));
}

/* The layout of the counters, and so their stride, depends on the kernel. */
static __always_inline __u64 resident_counter(struct mm_struct *mm, __u32 index)
{
    __u64 offset;
    if (bpf_core_type_exists(struct mm_rss_stat))
        offset = bpf_core_field_offset(struct mm_struct___atomic_rss, rss_stat) + index * sizeof(long);
    else
        offset = bpf_core_field_offset(struct mm_struct, rss_stat) +
                 bpf_core_field_offset(struct percpu_counter, count) +
                 (__u64)index * bpf_core_type_size(struct percpu_counter);
    __s64 pages = 0;
    bpf_probe_read_kernel(&pages, sizeof(pages), (void *)mm + offset);
    return pages < 0 ? 0 : pages; /* it leaves out each CPU's remainder */
}

static __always_inline void send_memory(const struct subject *subject, struct mm_struct *mm)
{
    struct memory_record *memory =
        record_begin(subject, RING_PROCESS, RECORD_MEMORY, sizeof(*memory), LOST_PROCESS);
    if (!memory)
        return;
    memory->hiwater_vm = mm->hiwater_vm;
    memory->total_vm = mm->total_vm;
    memory->hiwater_rss = mm->hiwater_rss;
    memory->file = resident_counter(mm, MM_FILEPAGES);
    memory->anonymous = resident_counter(mm, MM_ANONPAGES);
    memory->shared = resident_counter(mm, MM_SHMEMPAGES);
    memory->executable = mm->exec_vm;
    memory->data = mm->data_vm;
    memory->locked = mm->locked_vm;
    memory->stack = mm->stack_vm;
    memory->start_code = mm->start_code;
    memory->end_code = mm->end_code;
    memory->page_table_bytes =
        bpf_core_field_exists(mm->pgtables_bytes) ? BPF_CORE_READ(mm, pgtables_bytes.counter) : 0;
    record_submit(subject, RING_PROCESS, memory);
}

/* Timing every run would cost as much as many runs do, so one in COST_SAMPLING stands for the rest. */
enum {
    COST_SAMPLING = 16
};

static __always_inline __u64 cost_begin(void)
{
    return bpf_get_prandom_u32() % COST_SAMPLING ? 0 : bpf_ktime_get_ns();
}

static __always_inline void cost_end(const struct subject *subject, __u64 began, __u64 account,
                                     __u64 kernel_ns)
{
    if (!began || account >= COST_COUNT)
        return;
    /* A run that was preempted took longer, but not of this thread's CPU time. */
    __u64 spent = bpf_ktime_get_ns() - began, most = 64ULL * subject->control->traps.emulated;
    __sync_fetch_and_add(&subject->process->cost_ns[account],
                         ((spent < most ? spent : most) + kernel_ns) * COST_SAMPLING);
    __sync_fetch_and_add(&subject->process->probe_hits, COST_SAMPLING);
}
