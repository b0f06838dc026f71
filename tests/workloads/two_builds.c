// One program in two builds. With -DSECOND its lines and addresses move, and its cache entries triple.
#include <stdio.h>

#include "case.h"

#ifdef SECOND
#line 500
enum {
    ENTRY_SIZE = 300
};
SITE int added_function(int value)
{
    return printf("%d\n", value);
}
#else
enum {
    ENTRY_SIZE = 100
};
#endif

SITE static void parse(void)
{
    free(keep(malloc(1000)));
    NO_TAIL();
}

SITE static void cache_put(void)
{
    keep(malloc(ENTRY_SIZE));
}

SITE void handle(void)
{
    parse();
    cache_put();
    NO_TAIL();
}

// Usage: two_builds [REQUESTS [EXIT_STATUS]]
int main(int argc, char **argv)
{
    for (int left = argc > 1 ? atoi(argv[1]) : 100; left > 0; left--)
        handle();
    return argc > 2 ? atoi(argv[2]) : 0;
}
