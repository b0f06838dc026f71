// A stack just over 200 frames deep, with marker frames 50, 100 and 200 above the allocation.
#include "case.h"
SITE void site_bottom(void)
{
    keep(malloc(640));
}
SITE void descend(int frames, void (*then)(void))
{
    if (frames > 1)
        descend(frames - 1, then);
    else
        then();
    NO_TAIL();
}
SITE void marker_050(void)
{
    descend(49, site_bottom);
    NO_TAIL();
}
SITE void marker_100(void)
{
    descend(49, marker_050);
    NO_TAIL();
}
SITE void marker_200(void)
{
    descend(99, marker_100);
    NO_TAIL();
}
int main(void)
{
    case_begin();
    for (int i = 0; i < 10; i++)
        marker_200();
    return case_end();
}
