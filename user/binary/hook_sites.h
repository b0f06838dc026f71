/*
 * The places at which one byte can turn an x86-64 function towards a hook.
 *
 * The byte becomes the opcode of a jump, and the four that follow stay as they are and become its distance.
 * Or the instruction is a jump or a call already, and one byte of its distance changes. Either way the write
 * cannot tear, and a thread that is at any other instruction finds the code as it was. The price is that the
 * bytes dictate where the jump lands, so a function needs several sites to choose from. They lie in its
 * prologue, as far in as all that it has done can be undone.
 *
 * A site may even lie past one conditional jump, if there is nothing to undo at either. That jump then takes
 * a second byte: the top one of its distance, which sends it to the same landing.
 */
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

enum {
    HOOK_REGISTERS = 16, /* numbered as instructions number them */
    HOOK_PROLOGUE_BYTES = 128,
    HOOK_JUMP_OPCODE = 0xe9,
    HOOK_JUMP_SIZE = 5,
    HOOK_BRANCH_SIZE = 6
};

/* Where the value is that a register had at the function's entry. */
struct saved_value {
    enum {
        VALUE_IN_PLACE, /* or it is never used */
        VALUE_IN_REGISTER,
        VALUE_ON_STACK
    } place;
    int32_t where; /* the register, or how far below the stack pointer at entry */
};

/* Offsets count from the function's entry. */
struct hook_site {
    uint8_t instruction, end; /* of the one that the jump displaces */
    uint8_t opcode;           /* of the jump */
    bool is_jump_already;
    uint8_t inner_starts; /* a bit for each byte of the distance on which somebody may put a breakpoint */
    uint8_t branch_end;   /* of the conditional jump before it, or 0 */
    int32_t depth;        /* of the stack, at the landing */
    struct saved_value values[HOOK_REGISTERS];
};

struct hook_sites {
    uint8_t code[HOOK_PROLOGUE_BYTES];
    VECTOR(struct hook_site) list;
};

static inline unsigned hook_register_of_dwarf(unsigned number)
{
    return number < 8 ? (const uint8_t[]){0, 2, 1, 3, 6, 7, 5, 4}[number] : number;
}

/* The register of integer argument `index`, of the first six. */
static inline unsigned hook_argument_register(unsigned index)
{
    return (const uint8_t[]){7, 6, 2, 1, 8, 9}[index];
}

/*
 * The hook will read the `wanted_arguments`, a bit for each. It need not see a call in which the argument
 * `nullable` is 0; give -1 if it must see all. The list is empty if there is no site.
 */
struct hook_sites hook_sites_find(struct binary *binary, const struct symbol *function,
                                  unsigned wanted_arguments, int nullable);
/* Whether the function is known to use no more than this many bytes of arguments on the stack. */
bool hook_sites_has_few_arguments(struct binary *binary, const struct symbol *function, int64_t bytes);
