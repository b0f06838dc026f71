// For a C program to load: the C++ runtime then arrives late, and outside the global scope.
#include <new>

#include "case.h"

extern "C" SITE int site_plugin()
{
    keep(new char[555]);
    delete[] static_cast<char *>(keep(new char[555]));
    try {
        keep(new char[hide(1UL << 60)]);
    } catch (const std::bad_alloc &) {
        return 0;
    }
    return 1;
}
