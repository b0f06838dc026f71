// 1.5 million live blocks; a second site then allocates and frees with any fixed-size table already full.
#include "case.h"
SITE void *site_keep(void)
{
    return keep(malloc(24));
}
SITE void *site_late(void)
{
    return keep(malloc(200));
}
int main(void)
{
    static void *late[1000];
    case_begin();
    for (int i = 0; i < 1500000; i++)
        CHECK(site_keep());
    for (int i = 0; i < 1000; i++)
        late[i] = site_late();
    for (int i = 0; i < 600; i++)
        free(late[i]);
    return case_end();
}
