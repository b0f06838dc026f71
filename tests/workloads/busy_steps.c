// Ten steps that each need 3 ms of CPU time.
#include "schedstat.h"

SITE void work(void)
{
    spin_ms(3);
}

int main(void)
{
    case_begin();
    for (int i = 0; i < 10; i++)
        work();
    return case_end();
}
