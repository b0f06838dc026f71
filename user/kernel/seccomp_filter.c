/*
 * A filter is a classic BPF program, which jumps only forwards. So one pass in order can follow all of its
 * paths at once: a test of unknown bits takes both branches, and where paths meet, the bits on which they
 * disagree become unknown. A branch does not remember its test, so the pass may follow a path that no call
 * can take. That can only turn a verdict into SECCOMP_MAY_FORBID.
 */
#include "kernel/seccomp_filter.h"

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/guard.h"
#include "base/memory.h"

/* The unknown bits are 0 in `bits`, which is therefore the least that the value can be. */
struct value {
    uint32_t bits, unknown;
};

struct machine {
    struct value a, x, memory[BPF_MEMWORDS];
};

struct pass {
    const struct seccomp_data *call, *unknown;
    size_t length;
    struct machine *before; /* for each instruction, set once it is reached */
    bool *is_reached;
    bool may_allow, may_forbid;
};

static struct value known(uint32_t bits)
{
    return (struct value){bits, 0};
}

static struct value partly_known(uint32_t bits, uint32_t unknown)
{
    return (struct value){bits & ~unknown, unknown};
}

static uint32_t greatest(struct value value)
{
    return value.bits | value.unknown;
}

static struct value either(struct value left, struct value right)
{
    return partly_known(left.bits, left.unknown | right.unknown | (left.bits ^ right.bits));
}

/* For what cannot be followed, such as an instruction that a later kernel may add. */
static void give_up(struct pass *pass)
{
    pass->may_allow = pass->may_forbid = true;
}

static void reach(struct pass *pass, uint64_t index, const struct machine *machine)
{
    if (index >= pass->length) {
        give_up(pass);
        return;
    }
    struct machine *merged = &pass->before[index];
    if (!pass->is_reached[index])
        *merged = *machine;
    pass->is_reached[index] = true;
    merged->a = either(merged->a, machine->a);
    merged->x = either(merged->x, machine->x);
    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        merged->memory[i] = either(merged->memory[i], machine->memory[i]);
}

static void finish(struct pass *pass, struct value result)
{
    uint32_t action = result.bits & SECCOMP_RET_ACTION_FULL;
    if (result.unknown & SECCOMP_RET_ACTION_FULL)
        give_up(pass);
    else if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        pass->may_allow = true;
    else
        pass->may_forbid = true;
}

static uint32_t word_at(const struct seccomp_data *data, uint32_t offset)
{
    uint32_t word;
    memcpy(&word, (const char *)data + offset, sizeof(word));
    return word;
}

/* Both move() and compute() return false if no path goes on to the next instruction. */
static bool move(struct pass *pass, struct sock_filter instruction, struct machine *machine)
{
    uint32_t k = instruction.k;
    struct value *loaded = BPF_CLASS(instruction.code) == BPF_LDX ? &machine->x : &machine->a;
    switch (instruction.code) {
    case BPF_LD | BPF_W | BPF_ABS:
        if (k >= sizeof(struct seccomp_data) || k % sizeof(uint32_t) != 0)
            break;
        *loaded = partly_known(word_at(pass->call, k), word_at(pass->unknown, k));
        return true;
    case BPF_LD | BPF_LEN:
    case BPF_LDX | BPF_LEN:
        *loaded = known(sizeof(struct seccomp_data));
        return true;
    case BPF_LD | BPF_IMM:
    case BPF_LDX | BPF_IMM:
        *loaded = known(k);
        return true;
    case BPF_LD | BPF_MEM:
    case BPF_LDX | BPF_MEM:
        if (k >= BPF_MEMWORDS)
            break;
        *loaded = machine->memory[k];
        return true;
    case BPF_ST:
    case BPF_STX:
        if (k >= BPF_MEMWORDS)
            break;
        machine->memory[k] = instruction.code == BPF_ST ? machine->a : machine->x;
        return true;
    case BPF_MISC | BPF_TAX:
        machine->x = machine->a;
        return true;
    case BPF_MISC | BPF_TXA:
        machine->a = machine->x;
        return true;
    }
    give_up(pass);
    return false;
}

static bool compute(struct pass *pass, int operation, struct value *a, struct value operand)
{
    uint32_t left = a->bits, right = operand.bits;
    /* One unknown bit may change any bit of an arithmetic result. */
    uint32_t all_if_unknown = a->unknown || operand.unknown ? UINT32_MAX : 0;
    /* A shift uses only the low five bits of its count. */
    uint32_t count = right % 32, all_if_count_unknown = operand.unknown % 32 ? UINT32_MAX : 0;
    switch (operation) {
    case BPF_AND:
        *a = partly_known(left & right, (greatest(*a) & greatest(operand)) ^ (left & right));
        return true;
    case BPF_OR:
        *a = partly_known(left | right, (greatest(*a) | greatest(operand)) ^ (left | right));
        return true;
    case BPF_XOR:
        *a = partly_known(left ^ right, a->unknown | operand.unknown);
        return true;
    case BPF_LSH:
        *a = partly_known(left << count, a->unknown << count | all_if_count_unknown);
        return true;
    case BPF_RSH:
        *a = partly_known(left >> count, a->unknown >> count | all_if_count_unknown);
        return true;
    case BPF_ADD:
        *a = partly_known(left + right, all_if_unknown);
        return true;
    case BPF_SUB:
        *a = partly_known(left - right, all_if_unknown);
        return true;
    case BPF_MUL:
        *a = partly_known(left * right, all_if_unknown);
        return true;
    case BPF_NEG:
        *a = partly_known(-left, all_if_unknown);
        return true;
    case BPF_DIV:
        /* A division by zero ends the filter with a result of 0, which kills the thread. */
        if (right == 0)
            finish(pass, known(0));
        *a = partly_known(right ? left / right : 0, all_if_unknown);
        return greatest(operand) != 0;
    }
    give_up(pass);
    return false;
}

static void jump(struct pass *pass, uint64_t next, struct sock_filter instruction,
                 const struct machine *machine, struct value operand)
{
    struct value a = machine->a;
    bool may_hold, may_fail;
    switch (BPF_OP(instruction.code)) {
    case BPF_JA:
        reach(pass, next + instruction.k, machine);
        return;
    case BPF_JEQ:
        may_hold = ((a.bits ^ operand.bits) & ~(a.unknown | operand.unknown)) == 0;
        may_fail = !may_hold || a.unknown || operand.unknown;
        break;
    case BPF_JGT:
        may_hold = greatest(a) > operand.bits;
        may_fail = a.bits <= greatest(operand);
        break;
    case BPF_JGE:
        may_hold = greatest(a) >= operand.bits;
        may_fail = a.bits < greatest(operand);
        break;
    case BPF_JSET:
        may_hold = (greatest(a) & greatest(operand)) != 0;
        may_fail = (a.bits & operand.bits) == 0;
        break;
    default:
        give_up(pass);
        return;
    }
    if (may_hold)
        reach(pass, next + instruction.jt, machine);
    if (may_fail)
        reach(pass, next + instruction.jf, machine);
}

static void follow(struct pass *pass, size_t index, struct sock_filter instruction)
{
    struct machine machine = pass->before[index];
    uint16_t code = instruction.code;
    struct value operand = BPF_SRC(code) == BPF_X ? machine.x : known(instruction.k);
    if (code == (BPF_RET | BPF_K))
        finish(pass, operand);
    else if (code == (BPF_RET | BPF_A))
        finish(pass, machine.a);
    else if (BPF_CLASS(code) == BPF_JMP)
        jump(pass, index + 1, instruction, &machine, operand);
    else if (BPF_CLASS(code) == BPF_ALU ? compute(pass, BPF_OP(code), &machine.a, operand)
                                        : move(pass, instruction, &machine))
        reach(pass, index + 1, &machine);
}

enum seccomp_verdict seccomp_filter_judge(const struct sock_filter *filter, size_t length,
                                          const struct seccomp_data *call, const struct seccomp_data *unknown)
{
    if (length == 0)
        return SECCOMP_MAY_FORBID;
    AUTO_FREE struct machine *before = xreallocarray(NULL, length, sizeof(*before));
    AUTO_FREE bool *is_reached = xcalloc(length, sizeof(*is_reached));
    struct pass pass = {call, unknown, length, before, is_reached};
    /* The kernel clears the two registers, but not the scratch memory. */
    struct machine start = {0};
    for (size_t i = 0; i < BPF_MEMWORDS; i++)
        start.memory[i].unknown = UINT32_MAX;
    reach(&pass, 0, &start);
    for (size_t i = 0; i < length; i++)
        if (is_reached[i])
            follow(&pass, i, filter[i]);
    if (!pass.may_allow)
        return SECCOMP_FORBIDS;
    return pass.may_forbid ? SECCOMP_MAY_FORBID : SECCOMP_ALLOWS;
}
