// Lives about 5 ms: a launcher must trace it from its first allocation and name frames after it has gone.
#include "case.h"
SITE void site_first(void)
{
    keep(malloc(1234));
}
SITE void site_last(void)
{
    keep(malloc(567));
}
int main(void)
{
    case_begin();
    site_first();
    usleep(4000);
    site_last();
    return case_end();
}
