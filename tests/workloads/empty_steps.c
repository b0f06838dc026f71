// empty_steps COUNT: marked steps with nothing in them.
#include <stdlib.h>

#include "heapstep.h"

int main(int argc, char **argv)
{
    for (long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0; count > 0; count--) {
        HEAPSTEP_STEP_BEGIN("empty");
        HEAPSTEP_STEP_END();
    }
    return 0;
}
