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
SHARED_ARRAY(global_state, struct globals, 1);
SHARED_ARRAY(processes, struct process_state, MAX_PROCESSES);

/* The other task of a sched_record. */
struct other_task {
    __u32 tid, pid;
    __u32 flags; /* enum sched_flags */
    char name[TASK_NAME_SIZE];
};

enum {
    WAIT_PLACE_BITS = 3
};

/* A thread's part in what abi/wait_sampling.h explains. The 32-bit times wrap around. */
struct wait_sampling {
    __u64 since;       /* when its present wait began, if it blocked with a weight above 1; or else 0 */
    __u64 variance;    /* that is still to be sent */
    __u32 jiffies;     /* at `since` */
    __u32 watch_index; /* or WATCHED_WAIT_COUNT if there was no room */
    __u32 weight;      /* of its present wait */
    __u32 off_cpu_us;  /* the clock less its CPU time, when it last blocked */
    __u32 has_started;
    __u32 paid_until_us[1 << WAIT_PLACE_BITS]; /* when each place will have all its credit again */
};

struct thread {
    __u32 tid; /* in the tracer's pid namespace */
    __u16 slot;
    __u8 is_wait_traced, is_parked;
    __u64 throttled_ns; /* of its cgroups, when it last became runnable */
    __u64 last_exec;    /* by which the spare hooks know what has been handled */
    __u64 cost_random;  /* picks the runs that are timed */
    __u64 cost_ns;
    struct other_task waker;
    __u8 has_left_cpu, has_first_draw; /* both are about a wait that began before it was adopted */
    __u16 padding;
    struct wait_sampling waits;
};

/* Every traced thread, by its id in the first pid namespace. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, MAX_THREADS);
    __type(key, __u32);
    __type(value, struct thread);
} threads __weak SEC(".maps");

/* How many of them have an id that ends in these bits. It turns the host's other threads away sooner. */
enum {
    THREAD_FILTER_SIZE = 1 << 14
};
SHARED_ARRAY(thread_filter, __s64, THREAD_FILTER_SIZE);

/* What uprobes keep for each CPU. One that is preempted can spoil a sample's mode, or repeat a draw. */
struct cpu_probes {
    __u64 sp, ip; /* of the latest hit */
    __u64 reach;  /* how far past `ip` the kernel may move the thread */
    __u64 random;
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct cpu_probes);
} cpu_probes __weak SEC(".maps");

/* The traced thread that a program is working for, with the state that belongs to it. */
struct traced {
    struct globals *globals;
    struct thread *thread;
    struct process_state *process;
};

static __always_inline void *array_at(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

enum {
    EEXIST = 17
};

/* An int, as before Linux 6.4 the upper half of the result is not set. */
static __always_inline int insert_new(void *map, const void *key, const void *value)
{
    return (int)bpf_map_update_elem(map, key, value, BPF_NOEXIST);
}

static __always_inline __s64 *thread_filter_at(__u32 kernel_tid)
{
    return array_at(&thread_filter, kernel_tid % THREAD_FILTER_SIZE);
}

static __always_inline bool traced_find(struct traced *traced, __u32 kernel_tid)
{
    const __s64 *candidates = thread_filter_at(kernel_tid);
    if (!candidates || !*candidates)
        return false;
    traced->thread = bpf_map_lookup_elem(&threads, &kernel_tid);
    if (!traced->thread)
        return false;
    traced->process = array_at(&processes, traced->thread->slot);
    traced->globals = array_at(&global_state, 0);
    if (!traced->process)
        return false;
    barrier_var(traced->globals); /* or clang tests both pointers with one OR, which the verifier rejects */
    return traced->globals && !traced->globals->is_stopped;
}

/* A callback of bpf_loop() must return 0 or 1, and the verifier knows nothing of a global function's result.
 * clang does know, so from version 19 on it would leave the comparison out. */
static __always_inline bool is_true(int result)
{
    barrier_var(result);
    return result != 0;
}

static __always_inline bool traced_find_current(struct traced *traced)
{
    return traced_find(traced, bpf_get_current_task_btf()->pid);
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

static __always_inline void count_lost(struct globals *globals, enum loss_cause cause)
{
    __sync_fetch_and_add(&globals->lost[cause], 1);
}

static __always_inline __u64 next_id(struct globals *globals)
{
    return __sync_fetch_and_add(&globals->next_id, 1);
}

/*
 * Since Linux 6.3, each time that the verifier comes to a direct load of a pointer from a task, it searches
 * all of the kernel's types, which takes half a millisecond. So code that it passes often, but that seldom
 * runs, reads pointers with BPF_CORE_READ.
 */
static __always_inline __u32 tid_at_level(struct task_struct *task, __u32 level)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    int number = 0;
    if (BPF_CORE_READ(pid, level) >= level)
        bpf_probe_read_kernel(&number, sizeof(number),
                              (void *)pid + bpf_core_field_offset(pid->numbers) +
                                  level * bpf_core_type_size(struct upid));
    return number;
}

/* As the tracer sees it; 0 if the task is outside the tracer's pid namespace. */
static __always_inline __u32 visible_tid(const struct globals *globals, struct task_struct *task)
{
    __u32 level = globals->pid_level;
    return level == 0 ? task->pid : tid_at_level(task, level);
}

static __always_inline __u32 visible_pid(const struct globals *globals, struct task_struct *task)
{
    __u32 level = globals->pid_level;
    return level == 0 ? task->tgid : tid_at_level(BPF_CORE_READ(task, group_leader), level);
}

/* NULL if it is not open. */
static __always_inline struct file *file_of_descriptor(struct task_struct *task, __u64 fd)
{
    struct fdtable *table = task->files->fdt;
    struct file *file = 0;
    if (fd < table->max_fds)
        bpf_probe_read_kernel(&file, sizeof(file), table->fd + fd);
    return file;
}

static __always_inline void *ring_map(enum ring_kind ring)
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
    case RING_STACK:
    case RING_COUNT:
        break;
    }
    return &stack_ring;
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

static __always_inline void *record_begin(const struct traced *traced, enum ring_kind ring,
                                          enum record_type type, __u64 size, enum loss_cause cause)
{
    struct record *record = bpf_ringbuf_reserve(ring_map(ring), size, 0);
    if (record)
        record_init(record, traced->thread, type);
    else
        count_lost(traced->globals, cause);
    return record;
}

static __always_inline bool ring_is_filled(const struct globals *globals, enum ring_kind ring, __u32 eighths)
{
    return bpf_ringbuf_query(ring_map(ring), BPF_RB_AVAIL_DATA) * 8 > globals->ring_bytes[ring] * eighths;
}

/* The reader also wakes by timer, so it is woken only once a ring starts to fill. */
static __always_inline __u64 wakeup_flag(struct globals *globals, enum ring_kind ring)
{
    if (!globals->reader_asleep || !ring_is_filled(globals, ring, 1))
        return BPF_RB_NO_WAKEUP;
    globals->reader_asleep = false;
    return BPF_RB_FORCE_WAKEUP;
}

static __always_inline void record_submit(const struct traced *traced, enum ring_kind ring, void *record)
{
    bpf_ringbuf_submit(record, wakeup_flag(traced->globals, ring));
}

/*
 * From Linux 7.0 some tracepoints' programs can be preempted, and the kernel then skips that program for
 * every other task on the CPU. So each has two spares, which act only on what the earlier ones have missed.
 */
#define HOOK(tracepoint, name, handler)                                                                      \
    SEC("tp_btf/" #tracepoint) int name(__u64 *arguments)                                                    \
    {                                                                                                        \
        return handler(arguments);                                                                           \
    }
#define HOOK_WITH_SPARES(tracepoint, name, handler)                                                          \
    HOOK(tracepoint, name, handler)                                                                          \
    HOOK(tracepoint, name##_2, handler)                                                                      \
    HOOK(tracepoint, name##_3, handler)

/* A macro, as CO-RE relocates only a constant index. Linux 6.1 refuses to load its counters directly. */
#define RESIDENT_PAGES(mm, index)                                                                            \
    at_least_zero(bpf_core_type_exists(struct mm_rss_stat)                                                   \
                      ? BPF_CORE_READ((struct mm_struct___atomic_rss *)(mm), rss_stat.count[index].counter)  \
                      : (mm)->rss_stat[index].count)

/* A counter leaves out each CPU's remainder, so it can be negative. */
static __always_inline __u64 at_least_zero(__s64 count)
{
    return count < 0 ? 0 : count;
}

static __always_inline void send_memory(const struct traced *traced, struct mm_struct *mm)
{
    struct memory_record *memory =
        record_begin(traced, RING_PROCESS, RECORD_MEMORY, sizeof(*memory), LOSS_PROCESS_RING);
    if (!memory)
        return;
    memory->hiwater_vm = mm->hiwater_vm;
    memory->total_vm = mm->total_vm;
    memory->hiwater_rss = peak_without_pool(&traced->process->hooks, mm->hiwater_rss);
    memory->file = RESIDENT_PAGES(mm, MM_FILEPAGES);
    memory->anonymous = RESIDENT_PAGES(mm, MM_ANONPAGES);
    memory->shared = pages_without_pool(&traced->process->hooks, RESIDENT_PAGES(mm, MM_SHMEMPAGES));
    memory->executable = mm->exec_vm;
    memory->data = mm->data_vm;
    memory->locked = mm->locked_vm;
    memory->stack = mm->stack_vm;
    memory->start_code = mm->start_code;
    memory->end_code = mm->end_code;
    memory->page_table_bytes =
        bpf_core_field_exists(mm->pgtables_bytes) ? BPF_CORE_READ(mm, pgtables_bytes.counter) : 0;
    record_submit(traced, RING_PROCESS, memory);
}

/* Timing every run would cost as much as many runs do, so one in COST_SAMPLING stands for the rest. */
enum {
    COST_SAMPLING = 16,
    COST_SAMPLING_OF_SHORTCUTS = 8 * COST_SAMPLING /* these cost far less than timing them does */
};

/* Knuth's MMIX generator, which is cheaper than the kernel's. The higher a bit, the more random it is. */
static __always_inline __u64 next_random(__u64 *state)
{
    return *state = *state * 6364136223846793005 + 1442695040888963407;
}

static __always_inline __u64 cost_begin(const struct traced *traced)
{
    return (next_random(&traced->thread->cost_random) >> 56) % COST_SAMPLING ? 0 : bpf_ktime_get_ns();
}

static __always_inline void cost_end_of_many(const struct traced *traced, __u64 began, __u64 account,
                                             __u64 kernel_ns, __u64 runs)
{
    if (!began || account >= COST_COUNT)
        return;
    /* A run that was preempted took longer, but not of this thread's CPU time. */
    __u64 spent = bpf_ktime_get_ns() - began, most = 64ULL * traced->globals->traps.emulated;
    __u64 refilling = account < COST_SCHED ? traced->globals->traps.refilling * runs : 0;
    __u64 cost = ((spent < most ? spent : most) + kernel_ns) * runs + refilling;
    __sync_fetch_and_add(&traced->process->cost_ns[account], cost);
    __sync_fetch_and_add(&traced->process->refilling_ns, refilling);
    /* Two threads may race here, but the loser's next run puts that right. */
    if ((traced->thread->cost_ns += cost) > traced->process->busiest_ns)
        traced->process->busiest_ns = traced->thread->cost_ns;
    __sync_fetch_and_add(&traced->process->probe_hits, runs);
}

static __always_inline void cost_end(const struct traced *traced, __u64 began, __u64 account, __u64 kernel_ns)
{
    cost_end_of_many(traced, began, account, kernel_ns, COST_SAMPLING);
}
