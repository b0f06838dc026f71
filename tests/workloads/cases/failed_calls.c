// Failed malloc, calloc, posix_memalign and realloc allocate nothing; a failed realloc keeps the old block.
#include "case.h"
#define HUGE_SIZE hide((size_t)1 << 60)
SITE void *site_keep(void)
{
    return keep(malloc(100));
}
SITE void *site_freed_later(void)
{
    return keep(malloc(70));
}
SITE void *site_fail_malloc(void)
{
    return keep(malloc(HUGE_SIZE));
}
// The product wraps round to 16.
SITE void *site_fail_calloc(void)
{
    return keep(calloc(hide(((size_t)1 << 60) + 1), 16));
}
SITE void *site_fail_realloc(void *p)
{
    return keep(realloc(p, HUGE_SIZE));
}
// On failure *out still holds the address of a live block.
SITE int site_fail_memalign(void **out)
{
    int e = posix_memalign(out, 64, HUGE_SIZE);
    keep(out);
    return e;
}
int main(void)
{
    case_begin();
    for (int i = 0; i < 10; i++) {
        void *a = site_keep(), *b = site_freed_later(), *stale = site_keep();
        CHECK(!site_fail_malloc());
        CHECK(!site_fail_calloc());
        CHECK(!site_fail_realloc(a));
        CHECK(!site_fail_realloc(b));
        CHECK(site_fail_memalign(&stale));
        free(b);
    }
    return case_end();
}
