// realloc of NULL, to zero, to the same size, shrinking, growing, moving and remapping; malloc(0);
// free(NULL).
#include "case.h"
#include <malloc.h>
SITE void *site_seed(size_t n)
{
    return keep(malloc(n));
}
SITE void *site_guard(void)
{
    return keep(malloc(3000));
}
SITE void *site_empty(void)
{
    return keep(malloc(hide(0)));
}
SITE void *site_from_null(void)
{
    return keep(realloc(keep(NULL), 111));
}
SITE void *site_to_zero(void *p)
{
    return keep(realloc(p, hide(0)));
}
SITE void *site_same(void *p)
{
    return keep(realloc(p, 300));
}
SITE void *site_shrink(void *p)
{
    return keep(realloc(p, 50));
}
SITE void *site_in_place(void *p)
{
    return keep(realloc(p, 16));
}
SITE void *site_move(void *p)
{
    return keep(realloc(p, 9000));
}
SITE void *site_remap(void *p)
{
    return keep(realloc(p, 4 << 20));
}
SITE void *site_chain(void *p, size_t n)
{
    return keep(realloc(p, n));
}
int main(void)
{
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    case_begin();
    site_empty();
    free(keep(NULL));
    site_from_null();
    CHECK(!site_to_zero(site_seed(200))); // glibc frees the block and returns NULL
    site_same(site_seed(300));
    site_shrink(site_seed(4000));
    site_in_place(site_seed(8));
    void *p = site_seed(3000);
    site_guard();
    site_move(p);
    site_remap(site_seed(1 << 20));
    p = NULL;
    for (size_t i = 1; i <= 100; i++)
        p = site_chain(p, 10 * i);
    free(p);
    return case_end();
}
