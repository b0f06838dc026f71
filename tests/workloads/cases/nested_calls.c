// Entry points that call or alias one another (or mmap) count once, at the outer size and the outer caller.
#include "case.h"
#include <malloc.h>
SITE void *site_realloc_null(void)
{
    return keep(realloc(keep(NULL), 101));
}
SITE void *site_calloc_small(void)
{
    return keep(calloc(7, 29));
}
SITE void *site_calloc_large(void)
{
    return keep(calloc(1000, 2001));
}
SITE void *site_malloc_large(void)
{
    return keep(malloc(1 << 20));
}
SITE void *site_posix_wide(void)
{
    void *p;
    CHECK(!posix_memalign(&p, 256, 307));
    return keep(p);
}
SITE void *site_posix_narrow(void)
{
    void *p;
    CHECK(!posix_memalign(&p, 8, 311));
    return keep(p);
}
SITE void *site_aligned_alloc(void)
{
    return keep(aligned_alloc(64, 448));
}
SITE void *site_memalign_wide(void)
{
    return keep(memalign(128, 503));
}
SITE void *site_memalign_narrow(void)
{
    return keep(memalign(8, 509));
} // glibc hands this to malloc
SITE void *site_valloc(void)
{
    return keep(valloc(601));
}
SITE void *site_strdup(void)
{
    return keep(strdup((char *)keep((void *)"twenty-two characters.")));
}
SITE void *site_reallocarray(void)
{
    return keep(reallocarray(keep(NULL), 9, 79));
}
int main(void)
{
    void *(*sites[])(void) = {site_realloc_null,    site_calloc_small, site_calloc_large,  site_malloc_large,
                              site_posix_wide,      site_posix_narrow, site_aligned_alloc, site_memalign_wide,
                              site_memalign_narrow, site_valloc,       site_strdup,        site_reallocarray};
    mallopt(M_MMAP_THRESHOLD, 128 << 10); // a fixed threshold: large blocks always come from mmap
    case_begin();
    for (size_t s = 0; s < sizeof sites / sizeof *sites; s++) { // three blocks each, two kept
        void *first = sites[s]();
        CHECK(first && sites[s]() && sites[s]());
        free(first);
    }
    return case_end();
}
