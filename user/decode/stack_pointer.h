/* Tells pairing where on its stacks a thread is. */
#pragma once

#include "decode/process.h"

static inline void pairing_on_stack_pointer(const struct decoded_process *process,
                                            const struct record *record, uint64_t sp)
{
    (void)process;
    (void)record;
    (void)sp;
}
