// new, new[], nothrow and aligned new with plain, sized and aligned delete; linked against four allocators.
#include "case.h"
#include <new>
struct Plain {
    char b[40];
};
struct alignas(128) Wide {
    char b[256];
}; // a multiple of the alignment, so libstdc++ does not round it up
template <class T> static inline __attribute__((always_inline)) T *held(T *p)
{
    return (T *)keep(p);
}
SITE Plain *site_scalar()
{
    return held(new Plain);
}
SITE char *site_array()
{
    return held(new char[hide(1000)]);
}
SITE Plain *site_nothrow()
{
    return held(new (std::nothrow) Plain);
}
SITE Wide *site_wide_one()
{
    return held(new Wide);
}
SITE Wide *site_wide_many()
{
    return held(new Wide[hide(3)]);
}
SITE void *site_sized()
{
    return keep(::operator new(88));
}
SITE void *site_large()
{
    return keep(::operator new(3 << 20));
}
SITE void *site_c_malloc()
{
    return keep(malloc(56));
}
int main()
{
    static Plain *scalar[100], *quiet[100];
    static Wide *one[100], *many[100];
    static char *array[100];
    static void *sized[100], *plain_c[100], *large[3];
    case_begin();
    for (int i = 0; i < 100; i++) {
        scalar[i] = site_scalar(), array[i] = site_array(), quiet[i] = site_nothrow();
        one[i] = site_wide_one(), many[i] = site_wide_many();
        sized[i] = site_sized(), plain_c[i] = site_c_malloc();
    }
    for (int i = 0; i < 3; i++)
        large[i] = site_large();
    // Frees come last, so that reuse of an address cannot hide a missed delete.
    for (int i = 10; i < 100; i++) {
        delete scalar[i];
        delete[] array[i];
        ::operator delete(quiet[i]);
        delete one[i];
        delete[] many[i];
        ::operator delete(sized[i], 88);
        free(plain_c[i]);
    }
    for (int i = 1; i < 3; i++)
        ::operator delete(large[i], 3 << 20);
    return case_end();
}
