// Frames whose names need demangling or DWARF. -DSUBSYSTEM gives a look-alike with other names.
#include "case.h"
#ifndef SUBSYSTEM
#define SUBSYSTEM store
#endif

namespace SUBSYSTEM
{
static inline __attribute__((always_inline)) void *inlined_helper()
{
    return keep(malloc(4321)); // the allocating line
}
template <class T> struct Cache {
    SITE void insert(T)
    {
        inlined_helper();
    }
};
} // namespace SUBSYSTEM

int main()
{
    SUBSYSTEM::Cache<int> cache;
    case_begin();
    for (int i = 0; i < 10; i++)
        cache.insert(i);
    return case_end();
}
