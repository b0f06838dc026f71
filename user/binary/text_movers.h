/* Signs that a file may put a copy of a program's code in place of the original, as for huge pages. */
#pragma once

#include "binary/binary.h"

/* Whether it is known to move its own code at every start. */
bool binary_moves_own_text(struct binary *binary);
/* Whether it makes the system calls that this takes. So do most JIT compilers. It reads all of the code. */
bool binary_may_move_text(struct binary *binary);
