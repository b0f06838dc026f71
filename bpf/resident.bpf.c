/*
 * The changes of resident memory that a count of page faults does not show.
 *
 * A sampled fault stands for one page for each fault. But a fault can map a huge page, or many pages of a
 * file; mlock and MAP_POPULATE map pages with no fault at all; and madvise and reclaim take pages away. All
 * of these change the counters of a process's resident pages, and the rss_stat tracepoint follows each
 * change. It runs in the thread that made it, so the stack and the system call are at hand, whether or not
 * that call went through the C library.
 *
 * The tracepoint does not say how large a change was, so each counter is compared with its last value. The
 * kernel gathers small changes on each CPU and adds them to the counter a batch at a time, which makes the
 * counter a sample of them; a large change goes in at once. Each thread therefore keeps a *surplus*: the
 * rises that it has seen, less the faults that it has taken. That stays near 0 while every fault maps one
 * page. Whenever it comes to as many pages as a sampled fault stands for, it is sent, with the thread's
 * stack.
 */
#include "resident.bpf.h"
#include "unwind.bpf.h"

/* User space sets these. The batch is the most that a counter can lag on one CPU, in pages. */
const volatile __u32 fault_period, page_size, counter_batch;

struct counters {
    __u64 serial, mm; /* of the process and the address space that they belong to */
    __u64 pages[MM_SHMEMPAGES + 1];
    __u64 released_address, released_size; /* of the latest change, if madvise made it */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MAX_PROCESSES);
    __type(key, __u32);
    __type(value, struct counters);
} last_counters SEC(".maps");

struct ledger {
    __u32 kernel_tid;
    __u32 faults; /* the thread's total at its last rise */
    __s32 surplus;
    __u32 populated;
};

/*
 * By the low bits of a thread's id. The hook runs under page-table locks and in reclaim, so it must not
 * allocate. Two threads that share an entry only make each other start afresh.
 */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, THREAD_FILTER_SIZE);
    __type(key, __u32);
    __type(value, struct ledger);
} ledgers SEC(".maps");

/* This program can be preempted, so it cannot share the samplers' space. The kernel never nests it. */
struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct walk);
} growth_walks SEC(".maps");

static __always_inline __s32 batch(void)
{
    /* Until Linux 6.2 each thread gathered its own changes, for this many faults. */
    const __s32 thread_batch = 66;
    return bpf_core_type_exists(struct mm_rss_stat) ? thread_batch : (__s32)counter_batch;
}

static __always_inline struct ledger *ledger_of(struct task_struct *task)
{
    struct ledger *ledger = array_at(&ledgers, (__u32)task->pid % THREAD_FILTER_SIZE);
    /* Its first rise may be a whole batch of other threads' pages. */
    if (ledger && ledger->kernel_tid != (__u32)task->pid)
        *ledger = (struct ledger){task->pid, task->min_flt + task->maj_flt, -batch(), ledger->populated};
    return ledger;
}

__hidden __noinline __u32 resident_populated_pages(void)
{
    const struct ledger *ledger = ledger_of(bpf_get_current_task_btf());
    return ledger ? ledger->populated : 0;
}

/* The address of a fault */

struct fault_search {
    __u64 bottom, top, address;
};

static __always_inline bool is_in_kernel(__u64 address)
{
    return address >> 56 == 0xff;
}

/*
 * No pointer that is found here may be followed, since the words may be anything. Reading a wild address
 * makes some kernels warn, or panic, and it could be a device's register.
 */
static long try_stack_word(__u32 index, struct fault_search *search)
{
    const struct vm_fault *fault = (void *)(search->bottom + (__u64)index * 8);
    if ((__u64)fault >= search->top)
        return true;
    __u64 address = BPF_CORE_READ(fault, address);
    if (!address || address != (BPF_CORE_READ(fault, real_address) & -(__u64)page_size))
        return false;
    __u64 area = (__u64)BPF_CORE_READ(fault, vma), entry = (__u64)BPF_CORE_READ(fault, pmd);
    __u64 entries = page_size / sizeof(__u64);
    if (is_in_kernel(address) || !is_in_kernel(area) || !is_in_kernel(entry) ||
        entry % page_size != address / page_size / entries % entries * sizeof(__u64))
        return false;
    search->address = address;
    return true;
}

/*
 * The tracepoint is not told the address either. The fault's own description has it, and lies a few frames
 * above the tracepoint's arguments on the kernel stack. It is known by holding the address twice, near a
 * pointer into a page table, at the index that this address has there. Returns 0 if there is none.
 */
static __always_inline __u64 address_of_fault(const __u64 *arguments, struct task_struct *task)
{
    const __u32 most_words = 256;
    struct fault_search search = {.top = (__u64)task_registers(task)};
    /* The verifier allows no arithmetic on the context, but does on a copy that a helper has made. */
    bpf_probe_read_kernel(&search.bottom, sizeof(search.bottom), (const void *)&arguments);
    bpf_loop(most_words, try_stack_word, &search, 0);
    return search.address;
}

/* Rises */

static __always_inline bool populates_range(long call)
{
    return call == SYS_mlock || call == SYS_mlock2 || call == SYS_madvise || call == SYS_mprotect;
}

static __always_inline bool changes_mappings(long call)
{
    return call == SYS_mmap || call == SYS_munmap || call == SYS_mremap || call == SYS_brk;
}

/* Returns the pages to send now, if any. */
static __always_inline __u32 add_rise(struct ledger *ledger, struct task_struct *task, long call, __s32 pages)
{
    __u32 faults = task->min_flt + task->maj_flt - ledger->faults;
    ledger->faults += faults;
    /* Faults that map nothing new, as copy-on-write, must not hide much of a later surplus. */
    __s32 most_owed = 8 * batch();
    if (populates_range(call) || changes_mappings(call) || call == SYS_mlockall) {
        ledger->populated += pages;
        most_owed = 0;
        faults = 0; /* the kernel counts them, but the sampler sees none */
    } else if (pages > 2 * batch()) {
        /* It is a huge page, and what was left of one batch. */
        most_owed = faults < (__u32)batch() ? (__s32)faults : batch();
    }
    __s64 before = (__s64)ledger->surplus - faults;
    ledger->surplus = (before < -most_owed ? -most_owed : (__s32)before) + pages;
    __s32 surplus = ledger->surplus;
    if (surplus < (__s32)fault_period)
        return 0;
    ledger->surplus = 0;
    return surplus;
}

static __always_inline void on_rise(const struct traced *traced, const __u64 *arguments, __s32 rise)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct ledger *ledger = ledger_of(task);
    if (!ledger || !has_user_stack(task))
        return;
    const struct user_registers *regs = task_registers(task);
    long call = current_syscall(regs);
    __u32 pages = add_rise(ledger, task, call, rise);
    struct walk *walk = array_at(&growth_walks, 0);
    if (!pages || !walk)
        return;
    /* A call's pages are spread evenly over its range, as Linux 6.1 counts them outside any one fault. */
    const __u64 given[] = SYSCALL_ARGUMENTS(regs);
    __u64 address = populates_range(call) ? given[0] + (__u64)ledger->populated * page_size % given[1]
                                          : address_of_fault(arguments, task);
    __u64 stack = stack_of_current(traced, walk, WALK_FROM_HERE);
    struct sample_record *record =
        record_begin(traced, RING_SCHED, RECORD_FAULT, sizeof(*record), LOSS_SAMPLE_RING);
    if (!record)
        return;
    record->stack = stack;
    record->stack_end = walk->end;
    record->address = address;
    record->sp = regs->sp;
    record->surplus_pages = pages;
    record_submit(traced, RING_SCHED, record);
}

/* Falls */

static __always_inline void send_fall(const struct traced *traced, enum region_change change, __u64 address,
                                      __u64 size)
{
    struct region_record *record =
        record_begin(traced, RING_SCHED, RECORD_REGION, sizeof(*record), LOSS_SAMPLE_RING);
    if (!record)
        return;
    *record = (struct region_record){record->record, address, size, .change = change};
    record_submit(traced, RING_SCHED, record);
}

/* MADV_FREE is not among them: its pages stay resident until they are reclaimed. */
static __always_inline bool is_release(int advice)
{
    return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_PAGEOUT ||
           advice == MADV_REMOVE;
}

/* Returns whether the change comes from such a call. A large one makes many changes, and is sent once. */
static __always_inline bool send_if_release(const struct traced *traced, struct counters *last,
                                            const struct user_registers *regs)
{
    const __u64 given[] = SYSCALL_ARGUMENTS(regs);
    if (current_syscall(regs) != SYS_madvise || !is_release((int)given[2])) {
        if (last->released_size)
            last->released_size = 0;
        return false;
    }
    if (last->released_address != given[0] || last->released_size != given[1])
        send_fall(traced, REGION_RELEASE, given[0], given[1]);
    last->released_address = given[0];
    last->released_size = given[1];
    return true;
}

/* The counters */

static __always_inline __u64 read_counter(struct mm_struct *mm, __u32 member)
{
    if (member == MM_ANONPAGES)
        return RESIDENT_PAGES(mm, MM_ANONPAGES);
    return member == MM_FILEPAGES ? RESIDENT_PAGES(mm, MM_FILEPAGES) : RESIDENT_PAGES(mm, MM_SHMEMPAGES);
}

/* If two threads see the same change, only one of them gets it. */
static __always_inline __s32 take_change(struct counters *last, struct mm_struct *mm, __u32 member)
{
    __u64 *seen = &last->pages[member & MM_SHMEMPAGES], before = *(volatile __u64 *)seen;
    __u64 now = read_counter(mm, member);
    return now != before && __sync_val_compare_and_swap(seen, before, now) == before ? (__s32)(now - before)
                                                                                     : 0;
}

static __noinline void follow_change(const struct traced *traced, const __u64 *arguments)
{
    struct mm_struct *mm = (void *)arguments[0];
    __u32 member = arguments[1];
    struct task_struct *task = bpf_get_current_task_btf();
    struct counters *last = array_at(&last_counters, traced->thread->slot);
    if (!last)
        return;
    bool is_own = task->mm == mm;
    if (last->mm != (__u64)mm || last->serial != traced->process->serial) {
        /* An address space that fork or exec is still building is not yet the process's. */
        if (is_own)
            *last = (struct counters){traced->process->serial,
                                      (__u64)mm,
                                      {[MM_FILEPAGES] = read_counter(mm, MM_FILEPAGES),
                                       [MM_ANONPAGES] = read_counter(mm, MM_ANONPAGES),
                                       [MM_SHMEMPAGES] = read_counter(mm, MM_SHMEMPAGES)}};
        return;
    }
    __s32 change = take_change(last, mm, member);
    const struct user_registers *regs = task_registers(task);
    if (is_own && send_if_release(traced, last, regs))
        return;
    if (change > 0 && is_own)
        on_rise(traced, arguments, change);
    else if (change < 0 && member == MM_ANONPAGES && !(is_own && changes_mappings(current_syscall(regs))))
        send_fall(traced, REGION_RECLAIM, 0, (__u64)-change * page_size);
}

SEC("tp_btf/rss_stat")
int on_resident_change(__u64 *arguments)
{
    struct mm_struct *mm = (void *)arguments[0];
    struct task_struct *task = bpf_get_current_task_btf();
    struct traced traced;
    __u32 kernel_tid = task->pid;
    /* kswapd and khugepaged change the counters of others. Only a kernel with memory cgroups says whose. */
    if (task->mm != mm)
        kernel_tid = bpf_core_field_exists(mm->owner) ? BPF_CORE_READ(mm, owner, pid) : 0;
    if ((__u32)arguments[1] == MM_SWAPENTS || !traced_find(&traced, kernel_tid))
        return 0;
    __u64 began = cost_begin(&traced);
    follow_change(&traced, arguments);
    cost_end(&traced, began, COST_SAMPLER, 0);
    return 0;
}
