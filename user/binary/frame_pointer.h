/*
 * Whether x86-64 code without unwind rules has a frame pointer at one of its instructions.
 *
 * The values on a stack cannot tell. A function that leaves the register alone still has its caller's there,
 * so the chain looks sound, and skips a frame. Only the function's own instructions tell.
 */
#pragma once

#include "binary/instruction.h"

/* On arm64 a frame pointer does not tell where its frame ends, which the caller's rule would need. */
#ifdef __x86_64__
#define CAN_CHECK_FRAMES true
#else
#define CAN_CHECK_FRAMES false
#endif

enum frame_state {
    FRAME_UNKNOWN,
    FRAME_LINKED,  /* the register points at the caller's value, and the return address is just above */
    FRAME_UNLINKED /* it has not made its frame yet, has left it already, or makes none */
};

/* `function` is all of one function. The address is that of an instruction, or is inside a call. */
enum frame_state frame_state_in_code(const struct code *function, uint64_t address);
/* If no symbol gives the function's bounds, it looks for the nearest prologue. */
enum frame_state frame_state_in_file(struct binary *binary, uint64_t address);
