#include "capture/readings.h"

#include "target/proc.h"

/* A vfork child's memory is its parent's. */
static bool has_own_memory(const struct process *process)
{
    return process->heap_pid == (uint32_t)process->pid;
}

bool readings_take(struct capture *capture, struct process *process)
{
    struct proc_status status;
    if (process->has_exited || process->is_removed || proc_read_status(process->anchor, &status) < 0 ||
        !status.has_memory)
        return false;
    if (process->is_announced && has_own_memory(process) &&
        memcmp(&status.memory, &process->last_reading, sizeof(status.memory)) == 0)
        return true;
    process->last_reading = status.memory;
    note_about(capture, process, EVENT_MEMORY)->memory = status.memory;
    return true;
}

/* The same sums as /proc/PID/status makes. */
void readings_deliver(struct capture *capture, const struct process *process,
                      const struct memory_record *record)
{
    if (process->has_exact_reading || !has_own_memory(process))
        return;
    uint64_t page = capture->info.page_size, kib = page / 1024;
    uint64_t resident = record->file + record->anonymous + record->shared;
    uint64_t text =
        MIN(roundup(record->end_code, page) / page - record->start_code / page, record->executable);
    struct memory_reading memory = {
        .peak = MAX(record->hiwater_vm, record->total_vm) * kib,
        .size = record->total_vm * kib,
        .resident = resident * kib,
        .high_water_mark = MAX(record->hiwater_rss, resident) * kib,
        .shared = (record->file + record->shared) * kib,
        .text = text * kib,
        .library = (record->executable - text) * kib,
        .heap = record->data * kib,
        .locked = record->locked * kib,
        .stack = record->stack * kib,
        .pagesize = page,
        .pte = record->page_table_bytes / 1024,
    };
    output_emit_memory(&capture->output, record->record.time, (uint32_t)process->pid, &memory);
}
