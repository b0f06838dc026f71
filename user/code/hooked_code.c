#include "code/hooked_code.h"

int hooked_code_find_pad(const struct hooked_code *hooked, uint64_t address)
{
    for (int domain = 0; domain < MAX_DOMAINS; domain++)
        if (hooked->pads[domain] == address && address)
            return domain;
    return -1;
}

bool hooked_code_is_in_leaf(const struct hooked_code *hooked, uint64_t address)
{
    for (size_t i = 0; i < MAX_LEAF_FUNCTIONS && hooked->leaves[i].end; i++)
        if (address >= hooked->leaves[i].start && address < hooked->leaves[i].end)
            return true;
    return false;
}

static union hook_rule translate(struct unwind_rule rule)
{
    switch ((enum unwind_kind)rule.kind) {
    case UNWIND_NONE:
        return (union hook_rule){{HOOK_RULE_SHORT}};
    case UNWIND_OUTERMOST:
        return (union hook_rule){{HOOK_RULE_WHOLE}};
    case UNWIND_FROM_SP:
    case UNWIND_FROM_FP: {
        int32_t below = rule.flags & UNWIND_FP_SAVED ? -rule.saved_offset : 0;
        union hook_rule result = {{rule.kind == UNWIND_FROM_SP ? HOOK_RULE_FROM_SP : HOOK_RULE_FROM_FP,
                                   (uint32_t)below / 8 & 0x7f, (uint32_t)rule.cfa_offset / 8 & 0xffff}};
        if (!(rule.flags & ~(UNWIND_FP_SAVED | UNWIND_LINK_SAVED)) && result.fp_below_cfa * 8 == below &&
            result.cfa_offset * 8 == rule.cfa_offset)
            return result;
        break;
    }
    case UNWIND_PLT:
    case UNWIND_SIGNAL:
    case UNWIND_UNSUPPORTED:
    case UNWIND_GO_CALL_TO_C:
    case UNWIND_GO_SYSTEM_STACK:
        break;
    }
    return (union hook_rule){{HOOK_RULE_UNUSUAL}};
}

bool hooked_code_is_taught(const struct hooked_code *hooked, uint64_t address)
{
    uint64_t key = hook_mix(address ^ hooked->rule_salt);
    const union hook_rule *ways = &hooked->rules[hook_rule_index(key)];
    for (int i = 0; i < HOOK_RULE_WAYS; i++)
        if (ways[i].check == hook_rule_check(key))
            return true;
    return false;
}

void hooked_code_teach(const struct hooked_code *hooked, const struct address_space *space,
                       const struct mapping *mapping, uint64_t address, bool keeps_frame_pointer)
{
    uint64_t key = hook_mix(address ^ hooked->rule_salt);
    union hook_rule *ways = &hooked->rules[hook_rule_index(key)];
    if (hooked_code_is_taught(hooked, address))
        return;
    struct unwind_rule found;
    if (!mapping || !address_space_find_rule(space, mapping, address, &found))
        return;
    bool is_generated = mapping->kind == CODE_GENERATED;
    if (keeps_frame_pointer && (is_generated || found.kind == UNWIND_NONE))
        found = UNWIND_FRAME_POINTER_RULE;
    else if (is_generated && address_space_jit(space))
        found.kind = UNWIND_NONE; /* most of such a process's stacks end here, too many to trap for */
    union hook_rule rule = translate(found);
    rule.check = hook_rule_check(key) & ((1ULL << 38) - 1);
    /* The newest goes first and pushes the oldest out. One that is missed as it moves only costs a trap. */
    for (int i = HOOK_RULE_WAYS - 1; i >= 0; i--)
        __atomic_store_n(&ways[i].word, i ? ways[i - 1].word : rule.word, __ATOMIC_RELAXED);
}
