/* Unwind rules for x86-64 Go code, from the frame sizes in its table. abi/go_stacks.h explains its stacks. */
#pragma once

#include "binary/unwind_known.h"

typedef VECTOR(struct known_range) known_ranges;

/* Whether the file's Go code gets its rules from here. */
bool unwind_go_applies(struct binary *binary);
/* Appends those of every function, sorted and disjoint. */
void unwind_go_add_ranges(struct binary *binary, known_ranges *ranges);
/* UNWIND_NONE outside Go code. */
struct unwind_rule unwind_go_rule_at(struct binary *binary, uint64_t address);
