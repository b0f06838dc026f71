// Calls an allocator by its PREFIX. With -DLIBRARY it is loaded half-way; otherwise it is linked in.
#include "family.h"
#include <dlfcn.h>

#ifdef LIBRARY
static void *library;
#define CALL(name) ((typeof(name) *)dlsym(library, PREFIX #name))
#else
#define DECLARE(name) extern typeof(name) prefixed_##name __asm__(PREFIX #name)
DECLARE(malloc);
DECLARE(calloc);
DECLARE(realloc);
DECLARE(posix_memalign);
DECLARE(free);
#define CALL(name) prefixed_##name
#endif

MALLOC_SITE(site_plain, 11)
SITE void *site_malloc(void)
{
    return keep(CALL(malloc)(100));
}
SITE void *site_calloc(void)
{
    return keep(CALL(calloc)(3, 70));
}
SITE void *site_realloc(void *block)
{
    return keep(CALL(realloc)(block, 5000));
}
SITE void *site_aligned(void)
{
    void *block;
    CHECK(CALL(posix_memalign)(&block, 256, 300) == 0);
    return block;
}

int main(void)
{
    void *blocks[10][3];
    site_plain();
#ifdef LIBRARY
    CHECK((library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL)));
#endif
    for (int i = 0; i < 10; i++) {
        blocks[i][0] = site_realloc(site_malloc());
        blocks[i][1] = site_calloc();
        blocks[i][2] = site_aligned();
    }
    for (int i = 0; i < 6; i++)
        for (int kind = 0; kind < 3; kind++)
            CALL(free)(blocks[i][kind]);
    site_plain();
    return 0;
}
