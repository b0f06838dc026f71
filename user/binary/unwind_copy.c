#include "binary/unwind_copy.h"

#include <dwarf.h>
#include <ucontext.h>

#include "binary/cfi.h"
#include "binary/instruction.h"
#include "binary/unwind_go.h"
#include "binary/unwind_inferred.h"

static uint64_t go_read_word(const void *copy, uint64_t address);
#include "abi/go_stacks.h"

enum {
    EXPRESSION_DEPTH = 16
};

struct registers {
    uint64_t values[REGISTER_COUNT];
    uint64_t known;
    bool ip_is_return_address;
};

enum step {
    STEP_FAILED,
    STEP_MOVED,
    STEP_SWITCHED_STACKS,
    STEP_OUTERMOST
};

#ifdef __aarch64__
#define RETURN_COLUMN REGISTER_LINK
#define CALLEE_SAVED UINT64_C(0x7ff80000) /* x19 to x30 */
#define RULE_REGISTERS (REGISTER_BIT(REGISTER_FP) | REGISTER_BIT(REGISTER_LINK))
#define ADDRESS_MASK ((UINT64_C(1) << 48) - 1) /* above it is a return address's signature */

static size_t signal_frame_offset(unsigned number)
{
    return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) + number * sizeof(uint64_t);
}
#else
#define RETURN_COLUMN REGISTER_IP
#define CALLEE_SAVED UINT64_C(0xf048) /* rbx, rbp, and r12 to r15 */
#define RULE_REGISTERS REGISTER_BIT(REGISTER_FP)
#define ADDRESS_MASK UINT64_MAX

static size_t signal_frame_offset(unsigned number)
{
    static const uint8_t slots[REGISTER_COUNT] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                                  REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                                  REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
    return offsetof(ucontext_t, uc_mcontext.gregs) + slots[number] * sizeof(uint64_t);
}
#endif

static bool get_register(const struct registers *registers, uint64_t number, uint64_t *value)
{
    if (number >= REGISTER_COUNT || !(registers->known & REGISTER_BIT(number)))
        return false;
    *value = registers->values[number];
    return true;
}

static void set_register(struct registers *registers, unsigned number, uint64_t value)
{
    registers->values[number] = value;
    registers->known |= REGISTER_BIT(number);
}

static bool load(const struct stack_copy *copy, uint64_t address, uint64_t *value)
{
    if (copy->size < sizeof(*value) || address - copy->start > copy->size - sizeof(*value))
        return copy->read_word && copy->read_word(copy->context, address, value);
    memcpy(value, copy->bytes + (address - copy->start), sizeof(*value));
    return true;
}

static uint64_t go_read_word(const void *copy, uint64_t address)
{
    uint64_t value;
    return load(copy, address, &value) ? value : 0;
}

static void load_register(const struct stack_copy *copy, uint64_t address, struct registers *registers,
                          unsigned number)
{
    uint64_t value;
    registers->known &= ~REGISTER_BIT(number);
    if (load(copy, address, &value))
        set_register(registers, number, value);
}

struct evaluation {
    const struct stack_copy *copy;
    const struct registers *registers;
    uint64_t cfa;
};

/* For the operations that push a value and pop none. */
static bool evaluate_term(const struct evaluation *evaluation, const Dwarf_Op *operation, uint64_t *value)
{
    uint8_t atom = operation->atom;
    if (atom == DW_OP_call_frame_cfa) {
        *value = evaluation->cfa;
    } else if (atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
        *value = atom - DW_OP_lit0;
    } else if (atom >= DW_OP_const1u && atom <= DW_OP_consts) {
        *value = operation->number;
    } else if (atom >= DW_OP_breg0 && atom <= DW_OP_breg31 &&
               get_register(evaluation->registers, atom - DW_OP_breg0, value)) {
        *value += operation->number;
    } else if ((atom == DW_OP_bregx || atom == DW_OP_regx) &&
               get_register(evaluation->registers, operation->number, value)) {
        *value += atom == DW_OP_bregx ? operation->number2 : 0;
    } else {
        return false;
    }
    return true;
}

static bool combine(uint8_t atom, uint64_t *left, uint64_t right)
{
    switch (atom) {
    case DW_OP_drop:
        return true;
    case DW_OP_plus:
        *left += right;
        return true;
    case DW_OP_minus:
        *left -= right;
        return true;
    case DW_OP_mul:
        *left *= right;
        return true;
    case DW_OP_and:
        *left &= right;
        return true;
    case DW_OP_shl:
        *left = right < 64 ? *left << right : 0;
        return true;
    case DW_OP_ge:
        *left = (int64_t)*left >= (int64_t)right;
        return true;
    default:
        return false;
    }
}

/* libdw parses expressions, but runs them only in an unwinder that guesses when it is lost. */
static bool evaluate(const struct evaluation *evaluation, const Dwarf_Op *operations, size_t count,
                     uint64_t *result)
{
    uint64_t stack[EXPRESSION_DEPTH] = {0};
    size_t depth = 0;
    for (const Dwarf_Op *operation = operations; operation < operations + count; operation++) {
        if (depth < EXPRESSION_DEPTH && evaluate_term(evaluation, operation, &stack[depth])) {
            depth++;
        } else if (depth && operation->atom == DW_OP_plus_uconst) {
            stack[depth - 1] += operation->number;
        } else if (depth && operation->atom == DW_OP_deref) {
            if (!load(evaluation->copy, stack[depth - 1], &stack[depth - 1]))
                return false;
        } else if (depth == 1 && operation->atom == DW_OP_drop) {
            depth = 0;
        } else if (depth >= 2 && combine(operation->atom, &stack[depth - 2], stack[depth - 1])) {
            depth--;
        } else if (operation->atom != DW_OP_stack_value) {
            return false;
        }
    }
    *result = depth ? stack[depth - 1] : 0;
    return depth > 0;
}

/* The value that the register had in the caller. */
static bool recover(const struct evaluation *evaluation, Dwarf_Frame *frame, unsigned number, uint64_t *value)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, (int)number, storage, &operations, &count) != 0)
        return false;
    /* libdw calls rbx undefined where the function does not mention it. */
    bool is_preserved = number < REGISTER_COUNT && CALLEE_SAVED & REGISTER_BIT(number);
    if (count == 0)
        return is_preserved && get_register(evaluation->registers, number, value);
    if (!evaluate(evaluation, operations, count, value))
        return false;
    uint8_t last = operations[count - 1].atom;
    if (last == DW_OP_stack_value || last == DW_OP_regx)
        return true;
    /* In an epilogue it was popped already, which gcc does not say. */
    if (is_preserved && *value < evaluation->registers->values[REGISTER_SP])
        return get_register(evaluation->registers, number, value);
    return load(evaluation->copy, *value, value);
}

static enum step step_over_signal(const struct stack_copy *copy, struct registers *registers)
{
    uint64_t frame = registers->values[REGISTER_SP];
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        load_register(copy, frame + signal_frame_offset(number), registers, number);
    registers->ip_is_return_address = false;
    return STEP_MOVED;
}

static bool is_undefined(Dwarf_Frame *frame, int number)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    return dwarf_frame_register(frame, number, storage, &operations, &count) == 0 && count == 0 && operations;
}

static enum step step_by_cfi(const struct stack_copy *copy, Dwarf_Frame *frame, struct registers *registers)
{
    bool is_signal;
    int return_register = dwarf_frame_info(frame, NULL, NULL, &is_signal);
    if (is_signal)
        return step_over_signal(copy, registers);
    if (is_undefined(frame, return_register))
        return return_register == RETURN_COLUMN ? STEP_OUTERMOST : STEP_FAILED;
    struct evaluation evaluation = {copy, registers};
    Dwarf_Op *operations;
    size_t count;
    uint64_t value;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || !evaluate(&evaluation, operations, count, &value))
        return STEP_FAILED;
    evaluation.cfa = value;
    struct registers caller = {.ip_is_return_address = true};
    set_register(&caller, REGISTER_SP, evaluation.cfa);
    for (unsigned number = 0; number < REGISTER_IP; number++)
        if (number != (unsigned)return_register && recover(&evaluation, frame, number, &value))
            set_register(&caller, number, value);
    if (recover(&evaluation, frame, (unsigned)return_register, &value))
        set_register(&caller, REGISTER_IP, value & ADDRESS_MASK);
    *registers = caller;
    return STEP_MOVED;
}

static enum step step_to_goroutine(const struct stack_copy *copy, struct unwind_rule rule,
                                   struct registers *registers)
{
    uint64_t sp = registers->values[REGISTER_SP], fp = 0;
    get_register(registers, REGISTER_FP, &fp);
    struct go_caller caller =
        rule.kind == UNWIND_GO_CALL_TO_C
            ? go_leave_call_to_c(copy, rule, sp)
            : go_leave_system_stack(copy, rule, go_thread_of(copy, copy->registers[GO_REGISTER_G], sp), fp);
    if (caller.has_no_task)
        return STEP_OUTERMOST;
    *registers = (struct registers){.ip_is_return_address = true};
    set_register(registers, REGISTER_IP, caller.ip);
    set_register(registers, REGISTER_SP, caller.sp);
    return STEP_SWITCHED_STACKS;
}

static enum step step_by_rule(const struct stack_copy *copy, struct unwind_rule rule,
                              struct registers *registers)
{
    if (rule.kind == UNWIND_OUTERMOST)
        return STEP_OUTERMOST;
    if (rule.kind == UNWIND_SIGNAL)
        return step_over_signal(copy, registers);
    if (rule.kind == UNWIND_GO_CALL_TO_C || rule.kind == UNWIND_GO_SYSTEM_STACK)
        return step_to_goroutine(copy, rule, registers);
    uint64_t cfa;
    if (!get_register(registers, rule.kind == UNWIND_FROM_FP ? REGISTER_FP : REGISTER_SP, &cfa))
        return STEP_FAILED;
    if (rule.kind == UNWIND_PLT)
        cfa += (registers->values[REGISTER_IP] & 15) >= (uint64_t)rule.cfa_offset ? 16 : 8;
    else
        cfa += (uint64_t)rule.cfa_offset;
    /* A rule does not say where the other registers went. */
    registers->known &= RULE_REGISTERS;
    uint64_t saved = cfa + (uint64_t)rule.saved_offset;
    if (rule.flags & UNWIND_FP_SAVED)
        load_register(copy, saved, registers, REGISTER_FP);
#ifdef __aarch64__
    if (rule.flags & UNWIND_LINK_SAVED)
        load_register(copy, saved + sizeof(uint64_t), registers, REGISTER_LINK);
    if (!get_register(registers, REGISTER_LINK, &saved))
        return STEP_FAILED;
    set_register(registers, REGISTER_IP, saved & ADDRESS_MASK);
    registers->known &= ~REGISTER_BIT(REGISTER_LINK);
#else
    load_register(copy, cfa - sizeof(uint64_t), registers, REGISTER_IP);
#endif
    set_register(registers, REGISTER_SP, cfa);
    registers->ip_is_return_address = !(rule.flags & UNWIND_INTERRUPTS);
    return rule.flags & UNWIND_SWITCHES_STACK ? STEP_SWITCHED_STACKS : STEP_MOVED;
}

static int compare_to_range(const void *key, const void *item)
{
    const struct known_range *range = item;
    uint64_t address = *(const uint64_t *)key;
    return address < range->start ? -1 : address >= range->end;
}

static struct unwind_rule inferred_rule(struct binary *binary, uint64_t address)
{
    if (binary->is_go)
        return unwind_go_rule_at(binary, address);
    size_t count;
    const struct known_range *range = unwind_inferred_ranges(binary, &count);
    range = count ? bsearch(&address, range, count, sizeof(*range), compare_to_range) : NULL;
    return range ? range->rule : (struct unwind_rule){.kind = UNWIND_NONE};
}

static enum step step_without_rule(const struct stack_copy *copy, uint64_t address,
                                   struct registers *registers)
{
    bool may_follow = copy->keeps_frame_pointer &&
                      copy->keeps_frame_pointer(copy->context, address, !registers->ip_is_return_address);
    return may_follow ? step_by_rule(copy, UNWIND_FRAME_POINTER_RULE, registers) : STEP_FAILED;
}

static enum step step(const struct stack_copy *copy, uint64_t run_time_address, struct registers *registers)
{
    uint64_t bias = 0;
    struct binary *binary = copy->find_binary(copy->context, run_time_address, &bias);
    if (!(registers->known & REGISTER_BIT(REGISTER_SP)))
        return STEP_FAILED;
    if (!binary)
        return step_without_rule(copy, run_time_address, registers);
    uint64_t address = run_time_address - bias;
    AUTO_FREE Dwarf_Frame *frame = cfi_frame_at(binary, address);
    size_t count;
    const struct known_range *known = unwind_known_ranges(binary, &count);
    for (size_t i = 0; i < count; i++)
        if (address >= known[i].start && address < known[i].end && (known[i].overrides_cfi || !frame))
            return step_by_rule(copy, known[i].rule, registers);
    if (frame)
        return step_by_cfi(copy, frame, registers);
    struct unwind_rule rule = inferred_rule(binary, address);
    return rule.kind == UNWIND_NONE ? step_without_rule(copy, run_time_address, registers)
                                    : step_by_rule(copy, rule, registers);
}

/* The stack grows down, so anything else means a wrong rule; only a signal may have switched stacks. */
static bool is_plausible_caller(const struct registers *callee, const struct registers *caller)
{
    uint64_t callee_sp = callee->values[REGISTER_SP], caller_sp = caller->values[REGISTER_SP];
    return !caller->ip_is_return_address || caller_sp > callee_sp ||
           (caller_sp == callee_sp && caller->values[REGISTER_IP] != callee->values[REGISTER_IP]);
}

size_t unwind_copy(const struct stack_copy *copy, uint64_t *addresses, size_t capacity, bool *is_whole)
{
    struct registers registers = {.known = copy->known_registers,
                                  .ip_is_return_address = copy->ip_is_return_address};
    memcpy(registers.values, copy->registers, sizeof(registers.values));
    *is_whole = false;
    size_t depth = 0;
    for (uint64_t ip; depth < capacity && get_register(&registers, REGISTER_IP, &ip) && ip;) {
        addresses[depth++] = ip - registers.ip_is_return_address;
        struct registers callee = registers;
        enum step result = step(copy, addresses[depth - 1], &registers);
        *is_whole = result == STEP_OUTERMOST;
        if (result != STEP_SWITCHED_STACKS &&
            (result != STEP_MOVED || !is_plausible_caller(&callee, &registers)))
            break;
    }
    return depth;
}
