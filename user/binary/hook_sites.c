#include "binary/hook_sites.h"

#include <Zydis/Zydis.h>

#include "binary/cfi.h"
#include "binary/function_body.h"

enum {
    SP = 4,
    UNKNOWN = 0xff,
    CALLEE_SAVED = 1 << 3 | 1 << 5 | 0xf << 12,
    MOST_INNER_STARTS = 3,
    MOST_DEPTH = 1 << 12
};

struct decoded {
    ZydisDecodedInstruction info;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

static bool decode(const uint8_t *bytes, size_t size, struct decoded *decoded)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    return ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded->info, decoded->operands));
}

static unsigned number_of(ZydisRegister name)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);
    return whole >= ZYDIS_REGISTER_RAX && whole <= ZYDIS_REGISTER_R15 ? whole - ZYDIS_REGISTER_RAX : UNKNOWN;
}

static unsigned whole_register(const ZydisDecodedOperand *operand)
{
    return operand->type == ZYDIS_OPERAND_TYPE_REGISTER && operand->size == 64 ? number_of(operand->reg.value)
                                                                               : UNKNOWN;
}

/* What the prologue has done so far. */
struct prologue {
    uint8_t holds[HOOK_REGISTERS]; /* whose value at entry each register has now */
    int32_t pushed_at[HOOK_REGISTERS];
    unsigned needed; /* the registers whose values at entry it has read, or that must be kept anyway */
    int32_t depth;
    unsigned tested; /* whose value at entry the flags compare with 0 */
};

static void note_read(struct prologue *prologue, ZydisRegister name)
{
    unsigned number = number_of(name);
    if (number != UNKNOWN && prologue->holds[number] == number)
        prologue->needed |= 1U << number;
}

/* Returns the registers that it writes; or -1 if it changes anything else but the flags. */
static int note_operands(struct prologue *prologue, const struct decoded *decoded)
{
    const ZydisDecodedOperand *operands = decoded->operands;
    bool clears = decoded->info.mnemonic == ZYDIS_MNEMONIC_XOR && operands[0].size >= 32 &&
                  operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER && operands[1].type == operands[0].type &&
                  operands[0].reg.value == operands[1].reg.value;
    int written = 0;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded->info.operand_count;
         operand++) {
        bool writes = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE;
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
            if (writes)
                return -1;
            note_read(prologue, operand->mem.base);
            note_read(prologue, operand->mem.index);
        }
        if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
            ZydisRegisterGetClass(operand->reg.value) == ZYDIS_REGCLASS_FLAGS)
            continue;
        unsigned number = number_of(operand->reg.value);
        if (number == UNKNOWN)
            return -1;
        if (!clears && (operand->actions != ZYDIS_OPERAND_ACTION_WRITE || operand->size < 32))
            note_read(prologue, operand->reg.value);
        written |= writes << number;
    }
    return written;
}

static bool is_plain(const struct decoded *decoded)
{
    static const ZydisMnemonic plain[] = {ZYDIS_MNEMONIC_MOV,    ZYDIS_MNEMONIC_MOVZX, ZYDIS_MNEMONIC_MOVSX,
                                          ZYDIS_MNEMONIC_MOVSXD, ZYDIS_MNEMONIC_LEA,   ZYDIS_MNEMONIC_ADD,
                                          ZYDIS_MNEMONIC_SUB,    ZYDIS_MNEMONIC_AND,   ZYDIS_MNEMONIC_OR,
                                          ZYDIS_MNEMONIC_XOR,    ZYDIS_MNEMONIC_CMP,   ZYDIS_MNEMONIC_TEST,
                                          ZYDIS_MNEMONIC_SHL,    ZYDIS_MNEMONIC_SHR,   ZYDIS_MNEMONIC_SAR,
                                          ZYDIS_MNEMONIC_MUL,    ZYDIS_MNEMONIC_IMUL,  ZYDIS_MNEMONIC_NEG,
                                          ZYDIS_MNEMONIC_NOT,    ZYDIS_MNEMONIC_DEC,   ZYDIS_MNEMONIC_INC};
    for (size_t i = 0; i < ARRAY_SIZE(plain); i++)
        if (decoded->info.mnemonic == plain[i])
            return true;
    return false;
}

/* A function that keeps a frame pointer only to pass the call on takes its frame down before it jumps. */
static bool pop(struct prologue *prologue, unsigned target)
{
    for (unsigned number = 0; prologue->depth && number < HOOK_REGISTERS; number++) {
        if (prologue->pushed_at[number] != prologue->depth)
            continue;
        prologue->holds[target] = (uint8_t)number;
        prologue->pushed_at[number] = 0;
        prologue->depth -= 8;
        return true;
    }
    return false;
}

/* Returns false if the instruction cannot be undone, or may lead elsewhere. */
static bool step(struct prologue *prologue, const struct decoded *decoded, unsigned nullable)
{
    ZydisMnemonic mnemonic = decoded->info.mnemonic;
    const ZydisDecodedOperand *second = &decoded->operands[1];
    unsigned first = whole_register(&decoded->operands[0]), tested = prologue->tested;
    if (mnemonic == ZYDIS_MNEMONIC_NOP || mnemonic == ZYDIS_MNEMONIC_ENDBR64)
        return true;
    if (mnemonic == ZYDIS_MNEMONIC_JZ)
        return tested != UNKNOWN && tested == nullable;
    if (mnemonic == ZYDIS_MNEMONIC_PUSH && first != UNKNOWN && first != SP) {
        prologue->depth += 8;
        note_read(prologue, decoded->operands[0].reg.value);
        if (prologue->holds[first] != UNKNOWN)
            prologue->pushed_at[prologue->holds[first]] = prologue->depth;
        return true;
    }
    if (mnemonic == ZYDIS_MNEMONIC_POP)
        return first != UNKNOWN && first != SP && pop(prologue, first);
    if (mnemonic != ZYDIS_MNEMONIC_MOV && mnemonic != ZYDIS_MNEMONIC_LEA)
        prologue->tested =
            mnemonic == ZYDIS_MNEMONIC_TEST && first != UNKNOWN && first == whole_register(second)
                ? prologue->holds[first]
                : UNKNOWN;
    if (mnemonic == ZYDIS_MNEMONIC_SUB && first == SP && second->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        prologue->depth += (int32_t)MIN(second->imm.value.u, (uint64_t)MOST_DEPTH);
        return prologue->depth < MOST_DEPTH;
    }
    int written = is_plain(decoded) ? note_operands(prologue, decoded) : -1;
    if (written < 0 || written >> SP & 1)
        return false;
    unsigned source = mnemonic == ZYDIS_MNEMONIC_MOV && first != UNKNOWN ? whole_register(second) : UNKNOWN;
    uint8_t copied = source == UNKNOWN || source == SP ? UNKNOWN : prologue->holds[source];
    for (unsigned number = 0; number < HOOK_REGISTERS; number++)
        if (written >> number & 1)
            prologue->holds[number] = copied;
    return true;
}

/* Copies between registers are undone first, so none of them may have another's source as its target. */
static bool locate_values(const struct prologue *prologue, struct saved_value *values)
{
    unsigned targets = 0, sources = 0;
    for (unsigned number = 0; number < HOOK_REGISTERS; number++) {
        const uint8_t *holder = memchr(prologue->holds, (int)number, HOOK_REGISTERS);
        if (prologue->holds[number] == number || !(prologue->needed >> number & 1)) {
            values[number] = (struct saved_value){VALUE_IN_PLACE};
        } else if (prologue->pushed_at[number]) {
            values[number] = (struct saved_value){VALUE_ON_STACK, prologue->pushed_at[number]};
        } else if (holder) {
            values[number] = (struct saved_value){VALUE_IN_REGISTER, (int32_t)(holder - prologue->holds)};
            targets |= 1U << number;
            sources |= 1U << values[number].where;
        } else {
            return false;
        }
    }
    return !(targets & sources);
}

/* Past the function's end nothing is known, so any byte there may start an instruction. */
static uint8_t find_inner_starts(const struct hook_sites *sites, const struct hook_site *site, uint64_t size)
{
    unsigned starts = 0;
    struct decoded next;
    for (unsigned offset = site->end; offset < site->opcode + (unsigned)HOOK_JUMP_SIZE;) {
        starts |= 1U << (offset - site->opcode - 1);
        offset += offset < size && decode(sites->code + offset, sizeof(sites->code) - offset, &next)
                      ? next.info.length
                      : 1;
    }
    return (uint8_t)starts;
}

/* A call must leave its own return address, as no unwinder knows a landing. That is done for direct ones. */
static bool can_be_displaced(const struct decoded *decoded)
{
    const ZydisDecodedInstruction *info = &decoded->info;
    if (info->raw.imm[0].is_relative)
        return info->mnemonic == ZYDIS_MNEMONIC_JMP ||
               (info->mnemonic == ZYDIS_MNEMONIC_CALL && info->length == HOOK_JUMP_SIZE) ||
               (info->meta.category == ZYDIS_CATEGORY_COND_BR && (info->opcode & 0xf0) != 0xe0 &&
                info->mnemonic != ZYDIS_MNEMONIC_XBEGIN);
    return info->meta.category != ZYDIS_CATEGORY_CALL && info->meta.category != ZYDIS_CATEGORY_SYSCALL &&
           info->meta.category != ZYDIS_CATEGORY_INTERRUPT;
}

static void add_sites(struct hook_sites *sites, struct hook_site site, const struct decoded *decoded,
                      uint64_t size)
{
    bool is_call = decoded->info.mnemonic == ZYDIS_MNEMONIC_CALL;
    site.is_jump_already = is_call || sites->code[site.instruction] == HOOK_JUMP_OPCODE;
    site.depth += is_call ? 8 : 0;
    /* A jump ignores a REX prefix, so the opcode may follow one. */
    unsigned last = site.instruction + (sites->code[site.instruction] >> 4 == 4 && decoded->info.length > 1);
    for (site.opcode = site.instruction; site.opcode <= last; site.opcode++) {
        site.inner_starts = find_inner_starts(sites, &site, size);
        if (__builtin_popcount(site.inner_starts) <= MOST_INNER_STARTS &&
            (site.is_jump_already || sites->code[site.opcode] != HOOK_JUMP_OPCODE))
            vector_push(&sites->list, site);
    }
}

static bool has_nothing_to_undo(const struct hook_site *site)
{
    bool is_in_place = !site->depth;
    for (unsigned number = 0; number < HOOK_REGISTERS; number++)
        is_in_place &= site->values[number].place == VALUE_IN_PLACE;
    return is_in_place;
}

static bool is_long_branch(const struct decoded *decoded)
{
    return decoded->info.meta.category == ZYDIS_CATEGORY_COND_BR &&
           decoded->info.length == HOOK_BRANCH_SIZE && decoded->info.opcode_map == ZYDIS_OPCODE_MAP_0F;
}

struct hook_sites hook_sites_find(struct binary *binary, const struct symbol *function,
                                  unsigned wanted_arguments, int nullable)
{
    struct hook_sites sites = {0};
    AUTO(function_body_free) struct function_body body = {0};
    size_t known = binary_read(binary, function->address, sites.code, sizeof(sites.code));
    if (binary->architecture != &architecture_x86 || function_body_explore(binary, function, &body) < 0)
        return sites;
    /* Code that is entered in the middle of the prologue has not done what the landing would undo. */
    uint64_t size = function_end(binary, function) - function->address;
    uint64_t end = MIN(body.first_inner_target, symbols_next_address(binary, function->address));
    end = body.has_frameless_switch ? 1 : MIN(end - function->address, size);
    struct prologue prologue = {.needed = CALLEE_SAVED, .tested = UNKNOWN};
    for (unsigned number = 0; number < HOOK_REGISTERS; number++)
        prologue.holds[number] = (uint8_t)number;
    for (unsigned i = 0; i < 6; i++)
        prologue.needed |= (wanted_arguments >> i & 1) << hook_argument_register(i);

    size_t before_frame = 0;
    uint8_t branch_end = 0;
    struct decoded decoded;
    for (unsigned offset = 0; offset < end && decode(sites.code + offset, known - offset, &decoded) &&
                              offset + decoded.info.length + HOOK_JUMP_SIZE <= known;
         offset += decoded.info.length) {
        struct hook_site site = {(uint8_t)offset, (uint8_t)(offset + decoded.info.length),
                                 .branch_end = branch_end, .depth = prologue.depth};
        bool can_be_undone = locate_values(&prologue, site.values);
        bool is_untouched = can_be_undone && has_nothing_to_undo(&site);
        if (branch_end && (!is_untouched || decoded.info.mnemonic == ZYDIS_MNEMONIC_CALL))
            break;
        if (can_be_undone && can_be_displaced(&decoded) && decoded.info.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
            add_sites(&sites, site, &decoded, size);
        bool goes_on =
            step(&prologue, &decoded, nullable < 0 ? UNKNOWN : hook_argument_register((unsigned)nullable));
        if (prologue.depth > site.depth)
            before_frame = sites.list.count;
        if (!goes_on && !branch_end && is_untouched && is_long_branch(&decoded)) {
            branch_end = site.end;
            continue;
        }
        if (!goes_on)
            break;
    }
    /* A table of labels may lead to any instruction that has the whole frame. */
    if (body.has_jump_in_frame)
        sites.list.count = before_frame;
    return sites;
}

static bool stays_within(struct binary *binary, uint64_t address, const ZydisDecodedOperandMem *memory,
                         int64_t bytes)
{
    if ((memory->base != ZYDIS_REGISTER_RSP && memory->base != ZYDIS_REGISTER_RBP) || memory->disp.value <= 0)
        return true;
    AUTO_FREE Dwarf_Frame *frame = cfi_frame_at(binary, address);
    unsigned base;
    int64_t offset;
    if (!frame || !cfi_frame_base(frame, &base, &offset))
        return false;
    if (base != (memory->base == ZYDIS_REGISTER_RSP ? architecture_x86.sp : architecture_x86.fp))
        return true;
    /* Through its address, any amount of an argument may be read. */
    return memory->disp.value - offset < (memory->type == ZYDIS_MEMOP_TYPE_AGEN ? 0 : bytes - 15);
}

bool hook_sites_has_few_arguments(struct binary *binary, const struct symbol *function, int64_t bytes)
{
    AUTO_CODE struct code code = code_read(binary, function->address, function_end(binary, function));
    struct decoded decoded;
    for (uint64_t address = code.start; address < code.end; address += decoded.info.length) {
        if (!decode(code.bytes + (address - code.start), code.end - address, &decoded))
            return false;
        for (unsigned i = 0; i < decoded.info.operand_count_visible; i++)
            if (decoded.operands[i].type == ZYDIS_OPERAND_TYPE_MEMORY &&
                !stays_within(binary, address, &decoded.operands[i].mem, bytes))
                return false;
    }
    return true;
}
