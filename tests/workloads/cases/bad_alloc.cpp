// operator new throws bad_alloc and a caller catches it: the target must live, and later allocations must
// count.
#include "case.h"
#include <new>
struct Guard {
    void *p;
    ~Guard()
    {
        free(p);
    }
};
SITE void *site_unwound()
{
    return keep(malloc(33));
}
SITE void *site_throw()
{
    return keep(::operator new(hide((size_t)1 << 60)));
}
SITE void *site_refused()
{
    return keep(::operator new(hide((size_t)1 << 60), std::nothrow));
}
SITE void *site_in_catch()
{
    return keep(malloc(77));
}
SITE void *site_after()
{
    return keep(::operator new(123));
}
SITE void with_cleanup()
{
    Guard g{site_unwound()};
    site_throw();
}
int main()
{
    int caught = 0;
    case_begin();
    for (int i = 0; i < 100; i++) { // more rounds than the kernel's 64 pending return probes
        try {
            with_cleanup();
        } catch (const std::bad_alloc &) {
            caught++;
            site_in_catch();
        }
        CHECK(!site_refused());
        site_after();
    }
    CHECK(caught == 100);
    return case_end();
}
