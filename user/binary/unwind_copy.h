/* Unwinds a copy of a stack with libdw, for what BPF could not finish. */
#pragma once

#include "abi/registers.h"
#include "binary/binary.h"

struct stack_copy {
    uint64_t registers[REGISTER_COUNT];
    uint64_t known_registers; /* one bit each */
    bool ip_is_return_address;
    uint64_t start; /* the address of bytes[0] */
    const uint8_t *bytes;
    size_t size;
    /* The file mapped at an address, and its load bias; NULL if there is none. */
    struct binary *(*find_binary)(void *context, uint64_t address, uint64_t *bias);
    void *context;
    /* These two may be NULL. The first reads a word that is not in the copy, from a stack that stands still.
     */
    bool (*read_word)(void *context, uint64_t address, uint64_t *value);
    /* Whether the address is one from which the frame pointer may be followed. It has no rule. */
    bool (*keeps_frame_pointer)(void *context, uint64_t address, bool is_interrupted);
};

/*
 * Writes one address for each frame, the starting one first: inside the call for a caller, the ip itself
 * for an interrupted frame. Returns the depth. It never guesses a caller.
 */
size_t unwind_copy(const struct stack_copy *copy, uint64_t *addresses, size_t capacity, bool *is_whole);
