// Runs a step as soon as it is loaded, so only a probe that was placed during dlopen can see it.
#include "heapstep.h"

__attribute__((constructor)) static void start(void)
{
    char name[] = "plugin"; // a literal could be gone again before anyone had read it
    HEAPSTEP_STEP_BEGIN(name);
    HEAPSTEP_STEP_END();
}
