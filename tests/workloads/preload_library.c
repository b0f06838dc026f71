/* Allocates before the sampler's own constructor has run, and frees the way that BoringSSL does. */
#include "case.h"

void sdallocx(void *block, size_t size, int flags) __attribute__((weak));

__attribute__((constructor)) SITE void site_constructor(void)
{
    keep(malloc(1111));
}

SITE void site_weak_free(void)
{
    void *block = keep(malloc(2222));
    if (sdallocx)
        sdallocx(block, 2222, 0);
    else
        free(block);
}
