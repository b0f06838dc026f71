/*
 * Cheap places at which to see a function end.
 *
 * The kernel single-steps a return, which costs many times what a branch does. But most functions end with a
 * *tail* that does no work of its own: it checks the stack protector, frees a buffer, and restores registers.
 * If every way to a return passes exactly one branch or call of the tail, those can take the returns' place.
 */
#pragma once

#include "binary/layout_clues.h"

typedef VECTOR(struct inner_placement) inner_placements;

/* Empty if there is no such set, and off x86-64. A function that it jumps to counts as its own code. */
inner_placements early_exits_find(struct binary *binary, const struct symbol *function);
