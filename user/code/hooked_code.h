/* What a process's hooks mean for its stacks. abi/hooks.h and abi/hook_rings.h explain the terms. */
#pragma once

#include "abi/hook_rings.h"
#include "code/address_space.h"

enum {
    MAX_LEAF_FUNCTIONS = 16
};

/* Control fills it in, and it holds until control does so again. All zeros is a process without hooks. */
struct hooked_code {
    uint64_t pads[MAX_DOMAINS]; /* the address that a stack lists for a call from each; or 0 */
    /* The heap's functions that are not enclosed unless they are sampled. */
    struct {
        uint64_t start, end;
    } leaves[MAX_LEAF_FUNCTIONS];
    union hook_rule *rules; /* the pool's; NULL while the hooks walk no stacks */
    uint64_t rule_salt, image;
};

/* The domain whose pad this is, or -1. */
int hooked_code_find_pad(const struct hooked_code *hooked, uint64_t address);
bool hooked_code_is_in_leaf(const struct hooked_code *hooked, uint64_t address);
/* Whether they have the rule for a frame at this address. It takes `rules`. */
bool hooked_code_is_taught(const struct hooked_code *hooked, uint64_t address);
/* Lets the hooks walk on from a frame at this address. `mapping` may be NULL. The flag counts where there is
 * no rule. */
void hooked_code_teach(const struct hooked_code *hooked, const struct address_space *space,
                       const struct mapping *mapping, uint64_t address, bool keeps_frame_pointer);
