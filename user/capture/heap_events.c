#include "capture/heap_events.h"

#include <math.h>

#include "capture/stacks.h"
#include "capture/step_events.h"

static struct event *emit(struct capture *capture, const struct process *process, const struct record *record,
                          enum event_type type)
{
    return output_emit(&capture->output, record->time, type, process->heap_pid, record->tid);
}

void heap_events_forget_thread(struct process *process, struct thread *thread)
{
    for (size_t i = 0; thread->released && i < process->reallocating.count; i++)
        if (process->reallocating.items[i] == thread)
            process->reallocating.items[i] = process->reallocating.items[--process->reallocating.count];
    thread->released = 0;
}

static void confirm_release(struct capture *capture, struct process *process, struct thread *thread,
                            uint64_t time)
{
    output_emit(&capture->output, time, EVENT_FREE, process->heap_pid, thread->tid)->heap.address =
        thread->released;
    heap_events_forget_thread(process, thread);
}

static void on_release(struct capture *capture, struct process *process, const struct address_record *record)
{
    struct thread *thread = table_find_pointer(&process->threads, record->record.tid);
    if (!thread)
        return;
    if (thread->released) /* the end of its last realloc was lost */
        confirm_release(capture, process, thread, record->record.time);
    thread->released = record->address;
    vector_push(&process->reallocating, thread);
}

/* Ends this thread's realloc. Another thread's has evidently succeeded if its old address is handed out
 * again. */
static void settle_reallocs(struct capture *capture, struct process *process,
                            const struct alloc_record *record)
{
    for (size_t i = process->reallocating.count; i-- > 0;) {
        struct thread *thread = process->reallocating.items[i];
        bool is_own = thread->tid == record->record.tid;
        if (is_own && record->record.flags & ALLOC_FAILED)
            heap_events_forget_thread(process, thread);
        else if (is_own || thread->released == record->address)
            confirm_release(capture, process, thread, record->record.time);
    }
}

static uint64_t weight_of(const struct alloc_record *record)
{
    if (record->record.flags & ALLOC_WEIGHED)
        return MAX(record->weight, record->size);
    if (!record->weight || !record->size)
        return record->size;
    double size = (double)record->size;
    return (uint64_t)llround(size / -expm1(-size / (double)record->weight));
}

static void on_alloc(struct capture *capture, struct process *process, const struct alloc_record *record)
{
    step_events_check_frames(capture, process, &record->record, record->sp);
    settle_reallocs(capture, process, record);
    if (record->record.flags & ALLOC_NO_BLOCK)
        return;
    stack_id stack = stacks_resolve(capture, process, record->stack);
    bool has_failed = record->record.flags & ALLOC_FAILED;
    struct event *event =
        emit(capture, process, &record->record, has_failed ? EVENT_ALLOC_FAILED : EVENT_ALLOC);
    event->heap.address = record->address;
    event->heap.size = record->size;
    event->heap.weight = has_failed ? 0 : weight_of(record);
    event->heap.stack = stack;
}

static void on_region(struct capture *capture, struct process *process, const struct region_record *record)
{
    stack_id stack = record->action == ACTION_MUNMAP ? 0 : stacks_resolve(capture, process, record->stack);
    __auto_type region = &emit(capture, process, &record->record, EVENT_REGION)->region;
    region->stack = stack;
    region->by_allocator = record->record.flags & REGION_IN_ALLOCATOR;
    region->address = record->address;
    if (record->action == ACTION_BRK) {
        region->change = REGION_BRK;
        region->old_address = record->old_address;
        return;
    }
    region->size = record->size;
    region->change = record->action == ACTION_MMAP ? REGION_MAP : REGION_UNMAP;
    if (record->action == ACTION_MREMAP) {
        region->change = REGION_REMAP;
        region->old_address = record->old_address;
        region->old_size = record->old_size;
    }
}

void heap_events_deliver(struct capture *capture, struct process *process, const struct record *record)
{
    if (record->type == RECORD_ALLOC)
        on_alloc(capture, process, (const struct alloc_record *)record);
    else if (record->type == RECORD_FREE)
        emit(capture, process, record, EVENT_FREE)->heap.address =
            ((const struct address_record *)record)->address;
    else if (record->type == RECORD_RELEASE)
        on_release(capture, process, (const struct address_record *)record);
    else
        on_region(capture, process, (const struct region_record *)record);
}
