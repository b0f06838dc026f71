/* Allocator calls. A free takes effect at entry and an allocation at return, so time order is causal. */
#include "heap_sampling.bpf.h"

/* True with probability 1 - exp(-size / interval): that a Poisson process over the bytes hits this block. */
__noinline int heap_draw_sample(__u64 size, __u64 interval, __u64 draw)
{
    if (size / 24 >= interval)
        return true;
    /* Fixed point, with 32 bits of fraction. The probability is at most x, which settles most draws. */
    __u64 x = size >> 32 ? (size << 16) / (interval >> 16) : (size << 32) / interval;
    if (draw >= x)
        return false;
    if (x < 1 << 24)
        return draw < x - (x * x >> 33);
    /* The series for x / 256, then eight times 1 - (1 - p)^2. */
    __u64 p = x >> 8, square = p * p >> 32;
    p = p - square / 2 + (square * p >> 32) / 6;
    for (int i = 0; i < 8; i++)
        p = p >> 32 ? p : 2 * p - (p * p >> 32);
    return draw < p;
}

static __always_inline void send_alloc(const struct hit *hit, const struct alloc_record *alloc)
{
    struct alloc_record *record =
        record_begin(&hit->subject, RING_HEAP, RECORD_ALLOC, sizeof(*record), LOST_HEAP);
    if (!record)
        return;
    record->record.flags = alloc->record.flags;
    record->address = alloc->address;
    record->size = alloc->size;
    record->weight = alloc->weight;
    record->stack = alloc->stack;
    record->sp = hit->regs->sp;
    record_submit(&hit->subject, RING_HEAP, record);
}

/* A pending allocation whose frame is gone is forgotten. */
__hidden __noinline bool heap_is_in_pending_call(const struct hit *hit)
{
    struct pending_call *call = &hit->scratch->alloc;
    __u64 sp = hit->regs->sp;
    bool is_inside = sp < call->sp || (sp == call->sp && hit->site_index != call->site);
    if (is_inside && call->flags & SITE_RETURN_PROBE)
        is_inside = bpf_get_current_task_btf()->utask->return_instances != 0;
    else if (is_inside)
        is_inside = call_is_unfinished(hit->regs, call->sp, call->return_address);
    if (!is_inside)
        call->sp = 0;
    return is_inside;
}

static __always_inline bool read_arguments(const struct hit *hit, struct pending_call *call)
{
    const struct operand *operands = hit->site->operands;
    bool is_read = read_first_operand(hit, &call->arguments[ALLOC_SIZE]);
#pragma unroll
    for (int i = ALLOC_COUNT; i <= ALLOC_OUT_POINTER; i++)
        is_read &= read_operand(hit, &operands[i], &call->arguments[i]);
    if (operands[ALLOC_COUNT].source == OPERAND_NONE)
        return is_read;
    __u64 size = call->arguments[ALLOC_SIZE], count = call->arguments[ALLOC_COUNT], most = ~0ULL;
    barrier_var(most); /* or clang asks for a 128-bit multiplication */
    /* A product that wraps round must not look like a small request, or like realloc(p, 0). */
    call->arguments[ALLOC_SIZE] = count && size > most / count ? most : size * count;
    return is_read;
}

__hidden __noinline bool heap_enter(const struct hit *hit)
{
    struct pending_call *call = &hit->scratch->alloc;
    if (heap_is_in_call(hit))
        return false;
    hit->scratch->last_free.sp = 0;
    if (!read_arguments(hit, call)) {
        count_lost(hit->subject.control, LOST_UNREADABLE);
        return false;
    }
    __u64 old = call->arguments[ALLOC_OLD_POINTER];
    call->interval = hit->subject.process->heap_interval;
    call->is_sampled =
        !call->interval || heap_draw_sample(call->arguments[ALLOC_SIZE], call->interval, hit->draw);
    call->has_released = old && forget_block(hit, old);
    if (call->has_released)
        send_address(hit, RING_HEAP, RECORD_RELEASE, old);
    call->flags = hit->site->flags;
    if (call->flags & SITE_LEAF && !call->is_sampled && !call->has_released)
        return false;
    call->sp = hit->regs->sp;
    call->site = hit->site_index;
    if (!(call->flags & SITE_RETURN_PROBE))
        call->return_address = return_address_at_entry(hit->regs);
    return true;
}

/* The new block, or 0 if the call failed. */
static __always_inline __u64 result_of(const struct hit *hit, const struct pending_call *call)
{
    __u64 result = REGS_RESULT(hit->regs), out = call->arguments[ALLOC_OUT_POINTER];
    if (call->flags & SITE_IN_PLACE)
        return result >= call->arguments[ALLOC_SIZE] ? call->arguments[ALLOC_OLD_POINTER] : 0;
    if (!out)
        return result;
    __u64 address = 0;
    if ((int)result == 0 && bpf_probe_read_user(&address, sizeof(address), (void *)out) != 0)
        count_lost(hit->subject.control, LOST_UNREADABLE);
    return address;
}

__hidden __noinline void heap_return(const struct hit *hit, __u32 start)
{
    struct pending_call *call = &hit->scratch->alloc;
    if (hit->regs->sp - (start == WALK_FROM_RETURN ? CALL_PUSHES : 0) != call->sp)
        return;
    call->sp = 0;
    struct alloc_record alloc = {
        .address = result_of(hit, call), .size = call->arguments[ALLOC_SIZE], .weight = call->interval};
    if (!alloc.address && alloc.size) {
        alloc.record.flags = ALLOC_FAILED;
        if (call->has_released && call->interval)
            remember_sampled(hit, call->arguments[ALLOC_OLD_POINTER]);
    } else if (!alloc.address || !call->is_sampled ||
               (call->interval && !remember_sampled(hit, alloc.address))) {
        alloc.record.flags = ALLOC_NO_BLOCK;
        if (!call->has_released)
            return;
    }
    if (alloc.record.flags != ALLOC_NO_BLOCK)
        alloc.stack = stack_of_current(&hit->subject, &hit->scratch->walk, start);
    send_alloc(hit, &alloc);
}

/* An allocator's own operator new has thrown. */
__hidden __noinline void heap_abandon_call(const struct hit *hit)
{
    struct pending_call *call = &hit->scratch->alloc;
    if (!call->sp || hit->regs->sp < call->sp)
        return;
    call->sp = 0;
    struct alloc_record alloc = {.record.flags = ALLOC_FAILED, .size = call->arguments[ALLOC_SIZE]};
    alloc.stack = stack_of_current(&hit->subject, &hit->scratch->walk, WALK_FROM_CALLER);
    send_alloc(hit, &alloc);
}

__hidden __noinline void heap_free(const struct hit *hit)
{
    __u64 address;
    if (!read_first_operand(hit, &address))
        count_lost(hit->subject.control, LOST_UNREADABLE);
    if (!address || heap_is_in_call(hit))
        return;
    /* A free has no return probe, so one that calls another is told by the frame it has left. */
    struct pending_call *last = &hit->scratch->last_free;
    if (address == last->arguments[0] && hit->site_index != last->site && hit->regs->sp <= last->sp &&
        call_is_unfinished(hit->regs, last->sp, last->return_address))
        return;
    if (!forget_block(hit, address))
        return;
    last->arguments[0] = address;
    last->site = hit->site_index;
    last->sp = hit->regs->sp;
    last->return_address = return_address_at_entry(hit->regs);
    send_address(hit, RING_HEAP, RECORD_FREE, address);
}

/* The otel_memory USDTs, by which a process reports the blocks that it has sampled itself. */
__hidden __noinline void heap_sampled_elsewhere(const struct hit *hit)
{
    const struct operand *operands = hit->site->operands;
    struct alloc_record alloc = {.record.flags = ALLOC_WEIGHED};
    if (!read_operand(hit, &operands[0], &alloc.address) || !read_operand(hit, &operands[1], &alloc.size) ||
        !read_operand(hit, &operands[2], &alloc.weight)) {
        count_lost(hit->subject.control, LOST_UNREADABLE);
    } else if (hit->site->action == ACTION_SAMPLED_FREE) {
        send_address(hit, RING_HEAP, RECORD_FREE, alloc.address);
    } else {
        alloc.stack = stack_of_current(&hit->subject, &hit->scratch->walk, WALK_FROM_HERE);
        send_alloc(hit, &alloc);
    }
}
