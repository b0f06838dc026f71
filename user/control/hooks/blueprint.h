/* All that must be mapped and written to give a process hooks. Making one changes nothing. */
#pragma once

#include "code/hooked_code.h"
#include "control/hooks/free_space.h"
#include "control/hooks/patches.h"
#include "control/process.h"

struct placed_code {
    uint64_t address;
    struct machine_code code;
};

struct blueprint {
    uint64_t base;          /* of the stub, which may be still to map */
    VECTOR(uint64_t) pages; /* for landings, that are not mapped yet */
    VECTOR(struct placed_code) code;
    patch_list patches;
    struct hooked_code marks; /* its pads and leaves */
    uint64_t bootstrap;       /* where there is room for it */
    uint64_t stack_top;
    bool has_c_library;
    bool has_errand; /* it is for an interpreter */
};

/*
 * For the allocator functions of `files`, or their markers, as the group says. It fails with a clause that
 * says why the process can have none.
 */
int blueprint_make(struct blueprint *blueprint, const struct process *process, const struct stub *stub,
                   const struct free_space *space, unsigned group, const file_list *files);
void blueprint_deinit(struct blueprint *blueprint);
