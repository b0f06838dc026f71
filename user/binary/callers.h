/* The places in a file from which one of its functions is called. */
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

typedef VECTOR(uint64_t) call_sites;

/*
 * Appends the direct calls and tail jumps. Returns false if there is another way in that it can see, or if
 * it cannot be sure of those: without unwind entries, or off x86-64. Calls through pointers are not looked
 * for.
 */
bool callers_find(struct binary *binary, const struct symbol *function, call_sites *sites);
