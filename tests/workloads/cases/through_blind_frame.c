// Allocates under the frame of no_unwind_table.c.
#include "family.h"

void blind_frame(void (*then)(void));
SITE void site_above(void)
{
    REPEAT(10) keep(malloc(64));
}
SITE void true_caller(void)
{
    blind_frame(site_above);
    NO_TAIL();
}
int main(void)
{
    true_caller();
    return 0;
}
