#include "control/hooks/hooking.h"

struct hooking {
    uint64_t cost_ns;
    bool is_possible;
};

struct hooking *hooking_create(void)
{
    return NEW(struct hooking);
}

void hooking_destroy(struct hooking *hooking)
{
    free(hooking);
}

bool hooking_is_possible(const struct process *process)
{
    return process->hooking->is_possible;
}

uint64_t hooking_cost_ns(const struct process *process)
{
    return process->hooking->cost_ns;
}
