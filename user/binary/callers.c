#include "binary/callers.h"

#include "binary/cfi.h"
#include "binary/instruction.h"
#include "binary/plt.h"

enum {
    SHORT_JUMP_REACH = 130
};

/* Decoding is slow, so it is kept for code that holds the distance to the target, or is very near it. */
static bool may_reach(const struct code *code, uint64_t target)
{
    if (target + SHORT_JUMP_REACH > code->start && target < code->end + SHORT_JUMP_REACH)
        return true;
    int32_t distance;
    for (uint64_t next = code->start + sizeof(distance); next <= code->end; next++) {
        memcpy(&distance, code->bytes + (next - code->start) - sizeof(distance), sizeof(distance));
        if (next + (uint64_t)(int64_t)distance == target)
            return true;
    }
    return false;
}

static bool add_sites(const struct code *code, uint64_t target, call_sites *sites)
{
    struct instruction instruction;
    for (uint64_t next = code->start; next < code->end; next = instruction_end(&instruction)) {
        if (!code_decode(code, next, &instruction))
            return false;
        if (instruction.target != target)
            continue;
        if (instruction.flow == FLOW_BRANCH || !instruction.is_probeable)
            return false;
        vector_push(sites, next);
    }
    return true;
}

bool callers_find(struct binary *binary, const struct symbol *function, call_sites *sites)
{
    if (binary->architecture != &architecture_x86 || plt_has_slot_for(binary, function->name))
        return false;
    vector_for_each(entry, &cfi_table(binary, CFI_EH_FRAME)->functions) {
        AUTO_CODE struct code code = code_read(binary, entry->start, entry->end);
        if (may_reach(&code, function->address) && !add_sites(&code, function->address, sites))
            return false;
    }
    return sites->count;
}
