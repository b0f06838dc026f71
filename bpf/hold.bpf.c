/* Keeps a thread of a launched command waiting for user space. abi/holds.h explains the protocol. */
#include "hold.bpf.h"

/* Whatever the lease says. Probes cannot be removed, by us or anyone, while a thread is parked. */
#define LONGEST_PARK_NS 30000000000ULL

static __always_inline bool is_leased(const struct globals *globals)
{
    return bpf_ktime_get_ns() < *(volatile __u64 *)&globals->holds.lease;
}

static __always_inline void lapse(struct hold_state *hold, __u32 number)
{
    hold->lapse_time = bpf_ktime_get_ns();
    if (hold->lapsed < number)
        __sync_lock_test_and_set(&hold->lapsed, number);
}

static __always_inline bool can_be_stopped(const struct globals *globals, struct task_struct *task)
{
    return holders_can_help(globals) && !task->ptrace && task->signal->nr_threads == 1;
}

/* Comes before the record is submitted, so that user space knows to wait for the holder. */
static __always_inline void want_stop(struct globals *globals, struct hold_state *hold,
                                      struct hold_request *request)
{
    request->id = new_request_id(globals);
    __u64 earlier = __sync_lock_test_and_set(&hold->request, request->id | REQUEST_WANTED);
    if (earlier && request_stage(earlier) != REQUEST_HELD) /* the task has outrun it */
        lapse(hold, request->stop.hold - 1);
}

__hidden __noinline void hold_in_tracepoint(struct globals *globals, struct process_state *process,
                                            struct task_struct *task, struct task_record *record)
{
    if (!is_held(process) || !is_leased(globals) || !can_be_stopped(globals, task)) {
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
        return;
    }
    struct hold_state *hold = &process->hold;
    record->hold = __sync_fetch_and_add(&hold->asked, 1) + 1;
    const struct user_registers *regs = task_registers(task);
    struct hold_request request = {.kind = REQUEST_STOP,
                                   .pid = record->pid,
                                   .stop = {record->record.slot, record->hold, REGS_IP(regs), regs->sp}};
    want_stop(globals, hold, &request);
    request_send(globals, &request);
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    if (!request_spin(globals, &hold->request, &request, task))
        lapse(hold, request.stop.hold);
}

enum park_reason {
    PARK_FOR_ANSWER,
    PARK_FOR_ROOM,
    PARK_FOR_CHILD,
    PARK_FOR_LOAN,
    PARK_FOR_NO_RINGS
};

struct park {
    const struct globals *globals;
    const volatile struct process_state *process; /* for PARK_FOR_CHILD, the child */
    __u64 deadline;
    __u32 reason, number;
    __u64 request_id;
    __u64 offer; /* PARK_FOR_LOAN: it waits while this is the loan's progress */
    bool needs_no_lease;
    bool is_firm; /* it does not give way to an attach */
};

static __always_inline bool is_fulfilled(const struct park *park)
{
    if (park->reason == PARK_FOR_ROOM)
        return !rings_are_filled(park->globals, 2);
    if (park->reason == PARK_FOR_LOAN)
        return park->process->hooks.loan.progress != park->offer;
    if (park->reason == PARK_FOR_NO_RINGS)
        return !park->process->hooks.has_rings;
    if (park->reason == PARK_FOR_CHILD)
        return !park->process->hold.request;
    /* A thread that a holder has interrupted stops as soon as it leaves the probe. */
    return park->process->hold.answered >= park->number ||
           park->process->hold.request == (park->request_id | REQUEST_HELD);
}

static __always_inline bool must_leave(const struct park *park, struct task_struct *task)
{
    const volatile struct hold_control *holds = &park->globals->holds;
    const volatile struct attach_in_progress *attach = &park->globals->attach;
    __u64 now = bpf_ktime_get_ns(), parks_end_at = attach->parks_end_at;
    /* The rings have room to spare, so that wait gives way to an attach at once. */
    bool is_in_the_way = parks_end_at && !park->is_firm &&
                         (park->reason == PARK_FOR_ROOM ||
                          (now > parks_end_at && attach->unblocking_pid != visible_pid(park->globals, task)));
    return is_in_the_way || (now > holds->lease && !park->needs_no_lease) || now > park->deadline ||
           task->pending.signal.sig[0] & 1UL << (SIGKILL - 1);
}

static long park_once(__u32 turn, const struct park *park)
{
    struct task_struct *task = bpf_get_current_task_btf();
    if (is_fulfilled(park) || must_leave(park, task))
        return 1;
    /* BPF has no call that sleeps, but this one gives up the CPU to any task that is waiting for it. */
    char ignored;
    bpf_copy_from_user_task(&ignored, 1, (void *)task_registers(task)->sp, task, 0);
    return 0;
}

static long park_many(__u32 round, struct park *park)
{
    return bpf_loop(LOOP_MAX_TURNS, park_once, park, 0) < LOOP_MAX_TURNS;
}

static __noinline void park_thread(const struct traced *traced, struct park *park)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 cpu_before = task->se.sum_exec_runtime;
    traced->thread->is_parked = true;
    bool is_wait_traced = sched_park_begin(traced);
    bpf_loop(LOOP_MAX_TURNS, park_many, park, 0);
    if (is_wait_traced)
        sched_park_end(traced);
    traced->thread->is_parked = false;
    __sync_fetch_and_add(&traced->process->hold.parked_cpu_ns, task->se.sum_exec_runtime - cpu_before);
}

static __always_inline struct task_record *begin(const struct traced *traced, enum record_type type)
{
    struct task_record *record = record_begin(traced, RING_PROCESS, type, sizeof(*record), LOSS_PROCESS_RING);
    if (record)
        record->hold = 0;
    return record;
}

__hidden __noinline void hold_in_probe(const struct traced *traced, enum record_type type)
{
    struct task_record *record = begin(traced, type);
    if (!record)
        return;
    struct globals *globals = traced->globals;
    if (!is_held(traced->process) || !is_leased(globals)) {
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
        return;
    }
    struct hold_state *hold = &traced->process->hold;
    __u32 number = record->hold = __sync_fetch_and_add(&hold->asked, 1) + 1;
    struct park park = {globals, traced->process, record->record.time + LONGEST_PARK_NS, PARK_FOR_ANSWER,
                        number};
    /* A stopped thread uses no CPU, and on older kernels does not stand in the way of attaching. */
    if (can_be_stopped(globals, bpf_get_current_task_btf())) {
        struct hold_request request = {
            .kind = REQUEST_STOP_PARKED, .pid = traced->thread->tid, .stop = {traced->thread->slot, number}};
        want_stop(globals, hold, &request);
        park.request_id = request.id;
        request_send(globals, &request);
    }
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    park_thread(traced, &park);
    /* Once the thread has left, no holder may begin to stop it. */
    __sync_val_compare_and_swap(&hold->request, park.request_id | REQUEST_WANTED, 0);
    if (!is_fulfilled(&park))
        lapse(hold, number);
}

__hidden __noinline void hold_until_rings_drain(const struct traced *traced)
{
    __u64 began = bpf_ktime_get_ns();
    struct park park = {traced->globals, traced->process, began + LONGEST_PARK_NS, PARK_FOR_ROOM};
    if (must_leave(&park, bpf_get_current_task_btf()))
        return;
    park_thread(traced, &park);
    struct task_record *record = begin(traced, RECORD_PAUSE);
    if (!record)
        return;
    record->cpu_ns = record->record.time - began;
    record_submit(traced, RING_PROCESS, record);
}

__hidden __noinline void hold_until_child_is_free(const struct traced *traced)
{
    struct process_state *child = array_at(&processes, traced->process->hold.last_child - 1);
    if (!child)
        return;
    struct park park = {traced->globals, child, bpf_ktime_get_ns() + LONGEST_PARK_NS, PARK_FOR_CHILD};
    if (!is_fulfilled(&park))
        park_thread(traced, &park);
}

__hidden __noinline void hold_for_loan(const struct traced *traced, bool is_in_interpreter)
{
    struct loan_state *loan = &traced->process->hooks.loan;
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 now = bpf_ktime_get_ns(),
          offer =
              loan_word(is_in_interpreter ? LOAN_OFFERED_IN_INTERPRETER : LOAN_OFFERED, traced->thread->tid);
    if (task->pid == task->tgid && traced->process->thread_count > 1 && now < loan->leader_from)
        return;
    __u64 before = is_in_interpreter && loan->progress == LOAN_NONE ? LOAN_NONE : LOAN_WANTED;
    if (__sync_val_compare_and_swap(&loan->progress, before, offer) != before)
        return;
    struct task_record *record = begin(traced, RECORD_LOAN);
    if (record) {
        record->record.flags = is_in_interpreter ? LOAN_IN_INTERPRETER : 0;
        bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    }
    bool is_patient = is_held(traced->process);
    struct park park = {
        traced->globals, traced->process, now + (is_patient ? LONGEST_PARK_NS : loan->offer_ns),
        PARK_FOR_LOAN,   .offer = offer,  .needs_no_lease = !is_patient};
    park_thread(traced, &park);
    park.offer = loan_word(LOAN_TAKEN, traced->thread->tid);
    if (__sync_val_compare_and_swap(&loan->progress, offer, LOAN_NONE) != park.offer)
        return;
    park.deadline = bpf_ktime_get_ns() + LOAN_TAKEN_NS;
    park.needs_no_lease = park.is_firm = true;
    park_thread(traced, &park);
}

__hidden __noinline void hold_until_rings_stop(const struct traced *traced)
{
    struct park park = {traced->globals,   traced->process,        bpf_ktime_get_ns() + LONGEST_PARK_NS,
                        PARK_FOR_NO_RINGS, .needs_no_lease = true, .is_firm = true};
    __sync_lock_test_and_set(&traced->process->inherited.lacks_time_stamps, true);
    struct task_record *record = is_fulfilled(&park) ? 0 : begin(traced, RECORD_TSC_LEAVING);
    if (!record)
        return;
    bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
    park_thread(traced, &park);
}
