/* Asks the holders for something from a place where BPF cannot sleep. abi/holds.h explains the protocol. */
#include "hold.bpf.h"

/* A ring has one reader, so each holder has its own. */
#define REQUEST_RING(name)                                                                                   \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_RINGBUF);                                                                  \
        __uint(max_entries, 1 << 16);                                                                        \
    } name SEC(".maps")

REQUEST_RING(requests_0);
REQUEST_RING(requests_1);
REQUEST_RING(requests_2);
REQUEST_RING(requests_3);

__hidden __noinline void request_send(const struct globals *globals, const struct hold_request *request)
{
    void *const rings[MAX_HOLDERS] = {&requests_0, &requests_1, &requests_2, &requests_3};
#pragma unroll
    for (__u32 i = 0; i < MAX_HOLDERS; i++)
        if (i < globals->holds.holder_count)
            bpf_ringbuf_output(rings[i], (void *)request, sizeof(*request), BPF_RB_FORCE_WAKEUP);
}

/*
 * A holder that has not come by now may be behind a task that spins for another heapstep, whose own holder is
 * in turn behind this one.
 */
#define USUAL_ARRIVAL_NS 1000000ULL

struct spin {
    struct hold_control *holds;
    volatile __u64 *progress;
    __u64 id, deadline;
    __u64 arrival_deadline; /* for a holder to take the request */
    __u32 blocked_holders;
};

static __always_inline bool is_under_way(__u64 progress, __u64 id)
{
    return request_id(progress) == id && request_stage(progress) <= REQUEST_TAKEN;
}

/*
 * This function and holders_on_this_cpu() are global, so that the verifier checks them apart and takes their
 * results as unknown. Inlined, they made it go through the wait once for each set of holders, in each of nine
 * programs, which was half of the time to start.
 */
__noinline int are_all_holders_blocked(const struct hold_control *holds)
{
    if (!holds)
        return true;
    bool is_one_free = false;
#pragma unroll
    for (__u32 i = 0; i < MAX_HOLDERS; i++)
        is_one_free |= i < holds->holder_count && !((volatile __s32 *)holds->spinners)[i];
    return !is_one_free;
}

static long spin_once(__u32 turn, struct spin *spin)
{
    __u64 progress = *spin->progress;
    __u64 deadline = request_stage(progress) == REQUEST_WANTED ? spin->arrival_deadline : spin->deadline;
    return !is_under_way(progress, spin->id) || bpf_ktime_get_ns() > deadline ||
           (spin->blocked_holders && is_true(are_all_holders_blocked(spin->holds)));
}

static long spin_many(__u32 round, struct spin *spin)
{
    return bpf_loop(LOOP_MAX_TURNS, spin_once, spin, 0) < LOOP_MAX_TURNS;
}

/* A bit for each. There can be several, once a CPU has gone offline. */
__noinline __u32 holders_on_this_cpu(const struct hold_control *holds)
{
    if (!holds)
        return 0;
    __u32 cpu = bpf_get_smp_processor_id(), found = 0;
#pragma unroll
    for (__u32 i = 0; i < MAX_HOLDERS; i++)
        found |= (i < holds->holder_count && holds->holder_cpus[i] == cpu) << i;
    return found;
}

static __always_inline void count_spinner(const struct spin *spin, __s32 change)
{
#pragma unroll
    for (__u32 i = 0; i < MAX_HOLDERS; i++)
        __sync_fetch_and_add(&spin->holds->spinners[i], (__s32)(spin->blocked_holders >> i & 1) * change);
}

__hidden __noinline bool request_spin(struct globals *globals, __u64 *progress,
                                      const struct hold_request *request, struct task_struct *task)
{
    struct hold_control *holds = &globals->holds;
    __u64 id = request->id, now = bpf_ktime_get_ns();
    bool will_be_preempted =
        holds->holders_are_real_time && (__u32)task->nr_cpus_allowed <= holds->holder_count;
    /* A holder stops only this thread. Its siblings are kept off moved code by putting off the move. */
    bool may_leave_early =
        will_be_preempted && (request->kind != REQUEST_REPAIR || task->signal->nr_threads == 1);
    struct spin spin = {.holds = holds,
                        .progress = progress,
                        .id = id,
                        .deadline = now + REQUEST_PATIENCE_NS,
                        .arrival_deadline = now + (may_leave_early ? USUAL_ARRIVAL_NS : REQUEST_PATIENCE_NS),
                        .blocked_holders = holders_on_this_cpu(holds)};
    count_spinner(&spin, 1);
    bpf_loop(LOOP_MAX_TURNS, spin_many, &spin, 0);
    count_spinner(&spin, -1);

    bool is_late = bpf_ktime_get_ns() > spin.deadline;
    __u64 wanted = id | REQUEST_WANTED, taken = id | REQUEST_TAKEN;
    /* A holder that came to the task later could find it inside a system call, and interrupt that. A late
     * repair is better than none. */
    if ((is_late || !will_be_preempted) && request->kind != REQUEST_REPAIR &&
        __sync_val_compare_and_swap(progress, wanted, 0) == wanted) {
        holds->holders_are_late = is_late;
        return false;
    }
    __sync_val_compare_and_swap(progress, wanted, wanted | REQUEST_UNGUARDED);
    __sync_val_compare_and_swap(progress, taken, taken | REQUEST_UNGUARDED);
    return true;
}
