// An allocator whose operator new jumps through a pointer, so that no probe can see it return.
#include "case.h"

extern "C" {
void *__libc_malloc(size_t size);
void __libc_free(void *block);

SITE void *malloc(size_t size)
{
    return keep(__libc_malloc(size));
}

SITE void free(void *block)
{
    __libc_free(block);
    NO_TAIL();
}
}

static void *from_pool(size_t)
{
    static char pool[64];
    return pool;
}

static void *(*volatile strategy)(size_t) = from_pool;

void *operator new(size_t size)
{
    return strategy(size);
}

int main()
{
    keep(operator new(hide(64)));
}
