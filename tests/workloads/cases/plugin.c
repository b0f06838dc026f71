// A library that allocates as it loads and when called. Built twice, with the same layout, under two NAMEs.
#include "family.h"

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
__attribute__((constructor)) SITE static void JOIN(NAME, _loading)(void)
{
    keep(malloc(SIZE));
}
SITE static void JOIN(NAME, _working)(void)
{
    REPEAT(10) keep(malloc(SIZE));
}
void plugin_run(void)
{
    JOIN(NAME, _working)();
    NO_TAIL();
}
