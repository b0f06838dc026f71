/*
 * Finds functions in a file that has no symbols for them: by the C++ class whose virtual table holds them,
 * or by a text that only they use. These read whole sections, so call them only on a file that is recognised.
 */
#pragma once

#include "binary/binary.h"

enum {
    VTABLE_SLOTS = 16,
    NAMELESS_MAX_TEXTS = 8
};

struct vtable {
    uint64_t address;             /* which the class's objects begin with */
    uint64_t slots[VTABLE_SLOTS]; /* 0 past the last. A virtual destructor takes two. */
};

/* Each of the `classes` is a name as its type information has it, such as "N5outer5InnerE". Zeros if absent.
 */
void nameless_find_vtables(struct binary *binary, const char *const *classes, size_t count,
                           struct vtable *vtables);
/*
 * For each text, the start of the function that takes its address, not counting the cold parts of functions.
 * It is 0 unless there is exactly one. On x86-64 only.
 */
void nameless_find_users(struct binary *binary, const char *const *texts, size_t count, uint64_t *functions);
/* Gives that name to the function that starts there, with its size from its unwind entry. False if none does.
 */
bool nameless_function(struct binary *binary, uint64_t address, const char *name, struct symbol *function);
