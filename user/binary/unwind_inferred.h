/*
 * Unwind rules read off the instructions, for x86-64 code without call frame information, such as musl.
 * A function gets rules only if the stack balances on every path through it.
 */
#pragma once

#include "binary/unwind_known.h"

/* Sorted, and disjoint. For a Go program they are those of unwind_go.h. */
const struct known_range *unwind_inferred_ranges(struct binary *binary, size_t *count);
