#include "binary/frame_pointer.h"

#include "binary/private.h"

enum {
    MAX_FOLLOWED_BYTES = 256 << 10, /* of one function */
    SEARCHED_BYTES = 64 << 10,      /* each way from an address, where there is no symbol */
    MAX_STEPS_AHEAD = 4096,
    LONGEST_PROLOGUE = 12, /* in instructions, as a compiler may put others between its two */
    PUSH_FP_OPCODE = 0x55
};

/* Before an instruction. */
enum phase {
    PHASE_UNREACHED,
    PHASE_OUTSIDE, /* the stack and the frame pointer are as at the entry */
    PHASE_PUSHED,
    PHASE_LINKED,
    PHASE_CONFUSED
};

struct visit {
    uint64_t address;
    enum phase phase;
};

typedef VECTOR(struct visit) visits;

static bool writes_fp(const struct instruction *instruction)
{
    return instruction->written & REGISTER_BIT(architecture_x86.fp);
}

static bool moves_sp(const struct instruction *instruction)
{
    return instruction->flow == FLOW_CALL ||
           (instruction->flow == FLOW_NEXT && (instruction->sp_change != SP_ADDED || instruction->sp_offset));
}

static enum phase phase_after(const struct instruction *instruction, enum phase phase)
{
    bool is_inert = !writes_fp(instruction) && !moves_sp(instruction);
    switch (phase) {
    case PHASE_OUTSIDE:
        if (instruction->pushes_fp)
            return PHASE_PUSHED;
        return is_inert ? phase : PHASE_CONFUSED;
    case PHASE_PUSHED:
        if (writes_fp(instruction) && instruction->move_from == architecture_x86.sp)
            return PHASE_LINKED;
        return is_inert ? phase : PHASE_CONFUSED;
    case PHASE_LINKED:
        if (instruction->pops_fp)
            return PHASE_OUTSIDE;
        return writes_fp(instruction) || instruction->pushes_fp ? PHASE_CONFUSED : phase;
    case PHASE_UNREACHED:
    case PHASE_CONFUSED:
        break;
    }
    return PHASE_CONFUSED;
}

static void add_successors(visits *pending, const struct instruction *instruction, enum phase phase)
{
    if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
        vector_push(pending, (struct visit){instruction->target, phase});
    if (instruction->flow == FLOW_NEXT || instruction->flow == FLOW_CALL || instruction->flow == FLOW_BRANCH)
        vector_push(pending, (struct visit){instruction_end(instruction), phase});
}

/* What following the jumps from the code's first byte shows. */
struct flow_result {
    enum phase phase;
    uint64_t instruction; /* the start of the one that holds the address, if that is reached */
    bool has_switch;      /* an indirect jump inside a frame, which may lead to what is not reached */
};

/*
 * Without bounds it takes the first way to the address, and keeps to the first frame. The rest would mostly
 * be other functions, and this runs while the rings wait to be read.
 */
static struct flow_result follow_from_entry(const struct code *code, uint64_t address, bool is_bounded)
{
    struct flow_result result = {PHASE_UNREACHED};
    AUTO_FREE uint8_t *phases = xcalloc(code->end - code->start + 1, 1);
    visits pending = {0};
    vector_push(&pending, (struct visit){code->start, PHASE_OUTSIDE});
    while (pending.count && (is_bounded || !result.instruction)) {
        struct visit visit = pending.items[--pending.count];
        struct instruction instruction;
        if (visit.address - code->start >= code->end - code->start)
            continue;
        uint8_t *known = &phases[visit.address - code->start];
        if (*known == visit.phase || *known == PHASE_CONFUSED ||
            !code_decode(code, visit.address, &instruction))
            continue;
        *known = *known == PHASE_UNREACHED ? (uint8_t)visit.phase : PHASE_CONFUSED;
        if (address - visit.address < instruction.length) {
            /* A call outside a frame may be one that makes the frame, as in V8's baseline code. */
            result.phase = instruction.flow == FLOW_CALL ? phase_after(&instruction, *known) : *known;
            result.instruction = visit.address;
        }
        result.has_switch |= instruction.flow == FLOW_INDIRECT_JUMP && *known == PHASE_LINKED;
        enum phase next = phase_after(&instruction, *known);
        if (is_bounded || next == PHASE_PUSHED || next == PHASE_LINKED)
            add_successors(&pending, &instruction, next);
    }
    vector_free(&pending);
    return result;
}

/*
 * What the ways out of a function are like, if it is in a frame at the first instruction. Later values
 * outweigh earlier ones. One that fits is proof, while one that does not may only have run past a call that
 * never returns.
 */
enum way_out {
    WAY_OUT_NONE,
    WAY_OUT_BY_JUMP, /* a switch, a cold part, or the tail call of a function without a frame */
    WAY_OUT_DOES_NOT_FIT,
    WAY_OUT_FITS
};

static enum way_out follow_to_exit(const struct code *code, uint64_t start)
{
    enum way_out way = WAY_OUT_NONE;
    AUTO_FREE bool *seen = xcalloc(code->end - code->start + 1, sizeof(*seen));
    visits pending = {0};
    vector_push(&pending, (struct visit){start, PHASE_LINKED});
    for (size_t next = 0; next < MIN(pending.count, (size_t)MAX_STEPS_AHEAD) && way < WAY_OUT_FITS; next++) {
        struct visit visit = pending.items[next];
        struct instruction instruction;
        if (!code_decode(code, visit.address, &instruction) || seen[visit.address - code->start])
            continue;
        seen[visit.address - code->start] = true;
        enum phase phase = phase_after(&instruction, visit.phase);
        if (phase == PHASE_OUTSIDE && instruction.flow != FLOW_NEXT)
            way = WAY_OUT_FITS;
        else if (phase == PHASE_CONFUSED || instruction.flow == FLOW_RETURN)
            way = WAY_OUT_DOES_NOT_FIT;
        else if (instruction.flow == FLOW_INDIRECT_JUMP ||
                 (instruction.flow == FLOW_JUMP &&
                  instruction.target - code->start >= code->end - code->start))
            way = MAX(way, WAY_OUT_BY_JUMP);
        if (phase != PHASE_CONFUSED)
            add_successors(&pending, &instruction, phase);
    }
    vector_free(&pending);
    return way;
}

/*
 * The start of the instruction that holds the address; or 0 if the frame pointer is saved more than once on
 * the way there, since that may be another function doing so.
 */
static uint64_t sweep_to(const struct code *code, uint64_t address)
{
    struct instruction instruction;
    unsigned saves = 0;
    for (uint64_t at = code->start; saves < 2 && code_decode(code, at, &instruction);
         at = instruction_end(&instruction)) {
        if (address < instruction_end(&instruction))
            return at;
        saves += instruction.pushes_fp;
    }
    return 0;
}

static bool is_prologue(const struct code *code, uint64_t address)
{
    const uint8_t *bytes = code->bytes + (address - code->start);
    /* gcc aligns a stack by pushing a copy of the return address, with "push -8(%REGISTER)", before this. */
    if (bytes[0] != PUSH_FP_OPCODE || (address - code->start >= 3 && bytes[-3] == 0xff && bytes[-1] == 0xf8))
        return false;
    struct instruction instruction;
    enum phase phase = PHASE_OUTSIDE;
    for (int i = 0; i < LONGEST_PROLOGUE && phase != PHASE_LINKED; i++) {
        if (!code_decode(code, address, &instruction) || instruction.flow != FLOW_NEXT)
            return false;
        phase = phase_after(&instruction, phase);
        address = instruction_end(&instruction);
    }
    return phase == PHASE_LINKED;
}

/* The code from the last prologue before the address. It is empty if there is none. */
static struct code from_last_prologue(const struct code *code, uint64_t address)
{
    for (uint64_t start = address; address < code->end && start-- > code->start;)
        if (is_prologue(code, start))
            return (struct code){code->architecture, start, code->end, code->bytes + (start - code->start)};
    return (struct code){code->architecture};
}

/* Without bounds, a call that never returns seems to go on into the next function. Its exits give that away.
 */
static enum frame_state state_at(const struct code *code, struct flow_result flow, uint64_t address,
                                 bool is_bounded)
{
    switch (flow.phase) {
    case PHASE_OUTSIDE:
    case PHASE_PUSHED:
        return FRAME_UNLINKED;
    case PHASE_LINKED: {
        enum way_out way = is_bounded ? WAY_OUT_FITS : follow_to_exit(code, flow.instruction);
        return way == WAY_OUT_FITS || way == WAY_OUT_NONE ? FRAME_LINKED : FRAME_UNKNOWN;
    }
    case PHASE_CONFUSED:
        return FRAME_UNKNOWN;
    case PHASE_UNREACHED:
        break;
    }
    uint64_t instruction = flow.has_switch ? sweep_to(code, address) : 0;
    enum way_out way = instruction ? follow_to_exit(code, instruction) : WAY_OUT_DOES_NOT_FIT;
    /* The loop of an interpreter or a server may have no way out, so its bounds must do. */
    return way == WAY_OUT_FITS || (way != WAY_OUT_DOES_NOT_FIT && is_bounded) ? FRAME_LINKED : FRAME_UNKNOWN;
}

/* Whether it is just about to set the frame pointer, or to return with it as it is. */
static bool is_at_edge_of_frame(const struct code *code, uint64_t address)
{
    struct instruction instruction;
    for (int i = 0; i < LONGEST_PROLOGUE && code_decode(code, address, &instruction); i++) {
        if (writes_fp(&instruction) || instruction.flow == FLOW_RETURN)
            return !instruction.pops_fp;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH)
            break;
        address = instruction_end(&instruction);
    }
    return false;
}

enum frame_state frame_state_in_code(const struct code *function, uint64_t address)
{
    if (function->architecture != &architecture_x86 || function->end - function->start > MAX_FOLLOWED_BYTES)
        return FRAME_UNKNOWN;
    struct flow_result flow = follow_from_entry(function, address, true);
    enum frame_state state = state_at(function, flow, address, true);
    /* A switch may come before any frame, and only some of its cases then make one. */
    if (state == FRAME_UNKNOWN && flow.phase == PHASE_UNREACHED) {
        const struct code rest = from_last_prologue(function, address);
        state = state_at(&rest, follow_from_entry(&rest, address, false), address, false);
    }
    return state == FRAME_UNKNOWN && is_at_edge_of_frame(function, address) ? FRAME_UNLINKED : state;
}

enum frame_state frame_state_in_file(struct binary *binary, uint64_t address)
{
    const GElf_Phdr *segment = binary_segment_at(binary, address, PF_X);
    if (!segment || binary->architecture != &architecture_x86)
        return FRAME_UNKNOWN;
    const struct symbol *symbol = binary_function_at(binary, address);
    if (symbol && symbol->size) {
        AUTO_CODE struct code function = code_read(binary, symbol->address, symbol->address + symbol->size);
        return frame_state_in_code(&function, address);
    }
    uint64_t first = address - MIN(address - segment->p_vaddr, (uint64_t)SEARCHED_BYTES);
    AUTO_CODE struct code around = code_read(binary, first, address + SEARCHED_BYTES);
    const struct code rest = from_last_prologue(&around, address);
    return state_at(&rest, follow_from_entry(&rest, address, false), address, false);
}
