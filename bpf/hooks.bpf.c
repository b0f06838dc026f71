/* The uprobe in the stub of the hooks. The report is in the process's own memory, so it may hold anything. */
#include "probe.bpf.h"

#include "abi/hooks.h"

static __always_inline void send_call(const struct hit *hit, const struct hook_report *report)
{
    struct globals *globals = hit->traced.globals;
    __u64 stack = 0;
    if (report->flags & HOOK_WANTS_STACK)
        stack = stack_of_current(&hit->traced, &hit->scratch->walk, WALK_FROM_HERE);
    struct hook_record *record =
        record_begin(&hit->traced, RING_HEAP, RECORD_HOOK, sizeof(*record), LOSS_HEAP_RING);
    if (!record)
        return;
    record->kind = report->kind;
    record->call.record.flags = report->record_flags & ~ALLOC_WEIGHED;
    record->call.address = report->address;
    record->call.size = report->size;
    record->call.weight = report->interval;
    record->call.stack = stack;
    record->call.sp = report->sp;
    record->call.stack_end = hit->scratch->walk.end;
    __u64 wakeup = wakeup_flag(globals, RING_HEAP);
    if (report->flags & HOOK_WAKES_READER && globals->reader_asleep) {
        globals->reader_asleep = false;
        wakeup = BPF_RB_FORCE_WAKEUP;
    }
    bpf_ringbuf_submit(record, wakeup);
}

static __always_inline void note_touch(const struct hit *hit, const struct hook_report *report)
{
    struct hooked_state *hooks = &hit->traced.process->hooks;
    struct task_struct *task = bpf_get_current_task_btf();
    struct mm_struct *mm = task->mm;
    __u64 faults = task->min_flt + task->maj_flt;
    if (report->kind == HOOK_TOUCHED_POOL) {
        hit->scratch->pool_faults += faults;
        hooks->pool_pages = report->size / COPY_PAGE;
        hooks->is_touching_pool = false;
        return;
    }
    hit->scratch->pool_faults -= faults;
    __u64 resident = RESIDENT_PAGES(mm, MM_FILEPAGES) + RESIDENT_PAGES(mm, MM_ANONPAGES) +
                     RESIDENT_PAGES(mm, MM_SHMEMPAGES);
    hooks->peak_pages = peak_without_pool(hooks, resident > mm->hiwater_rss ? resident : mm->hiwater_rss);
    hooks->is_touching_pool = true;
}

__hidden __noinline bool hook_on_report(const struct hit *hit)
{
    struct hook_report report;
    __u64 address;
    if (!hit->traced.process->hooks.are_ours)
        return false;
    if (!read_first_operand(hit, &address) || bpf_probe_read_user(&report, sizeof(report), (void *)address) ||
        (report.kind == HOOK_MARKER &&
         bpf_probe_read_user(&hit->scratch->marker, sizeof(hit->scratch->marker), (void *)report.address))) {
        count_lost(hit->traced.globals, LOSS_UNREADABLE);
        return false;
    }
    if (report.kind == HOOK_FREED_HEAP)
        hit->traced.process->has_freed_heap = true;
    else if (report.kind == HOOK_TOUCHING_POOL || report.kind == HOOK_TOUCHED_POOL)
        note_touch(hit, &report);
    else if (report.kind != HOOK_MARKER ||
             (report.flags & HOOK_WAKES_READER && hit->traced.globals->reader_asleep))
        send_call(hit, &report);
    return report.kind == HOOK_MARKER;
}
