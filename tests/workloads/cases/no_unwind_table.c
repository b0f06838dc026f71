// A library built without unwind tables. Its frame is full of addresses that look like return addresses.
#include "case.h"

SITE void decoy(void (*function)(void))
{
    function();
    NO_TAIL();
}

SITE void blind_frame(void (*then)(void))
{
    char *lookalikes[32];
    for (int i = 0; i < 32; i++)
        lookalikes[i] = (char *)decoy + 6;
    keep(lookalikes);
    then();
    NO_TAIL();
}
