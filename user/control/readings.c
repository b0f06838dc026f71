#include "control/readings.h"

#include "target/proc.h"

void readings_take(const struct process *process, bool is_last)
{
    struct proc_status status;
    const volatile struct hooked_state *hooks = &process->state->hooks;
    struct hooked_state before = *hooks;
    if (!process_is_traced(process) || proc_read_status(process->bound_tid, &status) < 0 ||
        !status.has_memory)
        return;
    if (before.is_touching_pool || hooks->is_touching_pool || hooks->pool_pages != before.pool_pages)
        return;
    if (before.pool_pages) {
        const uint64_t kib = COPY_PAGE / 1024;
        struct memory_reading *memory = &status.memory;
        memory->resident = pages_without_pool(&before, memory->resident / kib) * kib;
        memory->shared = pages_without_pool(&before, memory->shared / kib) * kib;
        memory->high_water_mark = peak_without_pool(&before, memory->high_water_mark / kib) * kib;
    }
    sideband_add_memory(process->services->sideband, process->key, &status.memory, is_last);
}
