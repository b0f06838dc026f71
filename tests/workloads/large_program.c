// Allocates through every 1000th function of large_library.S: first near the top of the stack, and then under
// more of it than a copy holds, where only BPF can make the stack whole.
#include "case.h"
#include <dlfcn.h>
#include <sys/mman.h>

typedef void function(void (*)(void));

SITE void site_near(void)
{
    keep(malloc(10));
}

SITE void site_deep(void)
{
    keep(malloc(20));
}

SITE void call_each(function **functions, int count, void (*site)(void))
{
    for (int i = 0; i < count; i += 1000)
        functions[i](site);
    NO_TAIL();
}

SITE void under_large_frame(function **functions, int count)
{
    char room[1 << 20];
    keep(memset(room, 1, sizeof(room)));
    call_each(functions, count, site_deep);
    NO_TAIL();
}

int main(int argc, char **argv)
{
    function **functions = dlsym(dlopen(argv[1], RTLD_NOW), "functions");
    CHECK(functions);
    call_each(functions, atoi(argv[2]), site_near);
    // A command is held here until heapstep has dealt with all that came before.
    CHECK(dlopen("libm.so.6", RTLD_NOW));
    // So that the code which has run is still in memory, however long a tracer takes to come.
    for (int i = 0; i < atoi(argv[2]); i += 1000)
        CHECK(mlock(functions[i], 1) == 0);
    case_begin();
    under_large_frame(functions, atoi(argv[2]));
    return case_end();
}
