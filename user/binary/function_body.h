/* All the code that runs in a function's frame: itself, its cold parts, and what it ends by jumping to. */
#pragma once

#include "binary/instruction.h"
#include "binary/placement.h"

struct function_body {
    exit_placements exits;
    uint64_t first_jump_target;  /* the lowest at or above the entry; UINT64_MAX if there is none */
    uint64_t first_inner_target; /* the same, but above the entry */
    bool has_jump_in_frame;      /* an indirect one, which is a switch */
    bool has_frameless_switch;   /* its table could lead anywhere, even back into the prologue */
    uint64_t unprobeable_exit;   /* the address of one, or 0 */
};

/* The end of the function at that address, by its symbol or its unwind entry; or 0. */
uint64_t function_end(struct binary *binary, const struct symbol *function);
/* Fails unless every byte decodes and every jump lands on an instruction. Free the body either way. */
int function_body_explore(struct binary *binary, const struct symbol *function, struct function_body *body);
void function_body_free(struct function_body *body);
/* Where a jump leads in this file, through the PLT or a slot if need be; 0 if elsewhere or unknown. */
uint64_t function_jump_destination(struct binary *binary, const struct instruction *jump);
