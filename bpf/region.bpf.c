/* The C library's mmap, munmap, mremap and brk. They are recorded apart from the heap. */
#include "heap_calls.bpf.h"
#include "resident.bpf.h"

/* What another domain maps is no part of the heap, so it counts as the program's. */
static __always_inline bool is_in_heaps_call(const struct hit *hit)
{
    const struct pending_call *call = &hit->scratch->domains[0].alloc;
    return call->sp - hit->regs->sp < DEEPEST_CALL && call_has_frame(call, hit->regs);
}

__hidden __noinline bool region_enter(const struct hit *hit)
{
    struct pending_call *call = &hit->scratch->region;
    call->sp = 0;
#pragma unroll
    for (int i = 0; i < 4; i++)
        read_operand(hit, &hit->site->operands[i], &call->arguments[i]);
    __u64 mmap_flags = hit->site->action == ACTION_MMAP ? call->arguments[3] : MAP_ANONYMOUS;
    if (!(mmap_flags & (MAP_ANONYMOUS | MAP_FIXED)))
        return false;
    if (hit->site->action == ACTION_BRK)
        call->arguments[0] = bpf_get_current_task_btf()->mm->brk;
    call->flags = (is_in_heaps_call(hit) ? REGION_IN_ALLOCATOR : 0) |
                  (mmap_flags & (MAP_STACK | MAP_GROWSDOWN) ? REGION_IS_STACK : 0) |
                  (mmap_flags & MAP_SHARED ? REGION_IS_SHARED : 0);
    hit->scratch->populated_pages = resident_populated_pages();
    call->sp = hit->regs->sp;
    return true;
}

static __always_inline enum region_change change_made_by(__u64 action)
{
    _Static_assert(ACTION_MUNMAP - ACTION_MMAP == REGION_UNMAP && ACTION_BRK - ACTION_MMAP == REGION_BRK &&
                       ACTION_MREMAP - ACTION_MMAP == REGION_REMAP,
                   "the actions follow the order of the changes");
    return action - ACTION_MMAP;
}

__hidden __noinline void region_return(const struct hit *hit)
{
    struct pending_call *call = &hit->scratch->region;
    if (hit->regs->sp - CALL_PUSHES != call->sp)
        return;
    call->sp = 0;
    __u64 result = REGS_RESULT(hit->regs), action = hit->site->action;
    if (action == ACTION_BRK)
        result = bpf_get_current_task_btf()->mm->brk;
    /* Failure is -1 as a pointer or an int; no address has those low bits. */
    if ((int)result == -1 || (action == ACTION_BRK && result == call->arguments[0]))
        return;
    /* A file that is mapped at a fixed address matters only for what it replaces. */
    if (action == ACTION_MMAP && !(call->arguments[3] & MAP_ANONYMOUS))
        action = ACTION_MUNMAP;
    __u64 stack =
        action == ACTION_MUNMAP ? 0 : stack_of_current(&hit->traced, &hit->scratch->walk, WALK_FROM_RETURN);
    struct region_record *record =
        record_begin(&hit->traced, RING_HEAP, RECORD_REGION, sizeof(*record), LOSS_HEAP_RING);
    if (!record)
        return;
    record->record.flags = call->flags;
    record->change = change_made_by(action);
    record->stack = stack;
    record->sp = hit->regs->sp;
    record->stack_end = hit->scratch->walk.end;
    record->populated_pages = resident_populated_pages() - hit->scratch->populated_pages;
    record->address = action == ACTION_MUNMAP ? call->arguments[0] : result;
    record->size = action == ACTION_MREMAP ? call->arguments[2] : call->arguments[1];
    record->old_address = call->arguments[0];
    record->old_size = call->arguments[1];
    record_submit(&hit->traced, RING_HEAP, record);
}
