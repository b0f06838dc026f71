// The innermost frames of frame_pointers.c, which have unwind tables.
#include "case.h"

SITE void *allocate_plainly(size_t size)
{
    return keep(malloc(size));
}

// Aligning a frame that also has a variable size takes a rule that only user space can follow.
SITE void *allocate_in_unusual_frame(size_t size)
{
    _Alignas(64) char aligned[64];
    keep(aligned);
    keep(__builtin_alloca(hide(16)));
    return keep(malloc(size));
}
