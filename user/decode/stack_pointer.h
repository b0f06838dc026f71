/* Tells pairing where on its stacks a thread is. */
#pragma once

#include "decode/process.h"

/* For a sample, a fault or a wait, before its event. `sp` is 0 if it is not known. */
void pairing_on_stack_pointer(const struct decoded_process *process, const struct record *record,
                              uint64_t sp);
