// Markers whose long nops cross a page boundary, at several places.
#include "case.h"
#include "heapstep.h"

#define NEAR_PAGE_END(distance)                                                                              \
    __asm__ volatile("jmp 1f\n.p2align 12\n.skip 4096 - " #distance "\n1:");                                 \
    HEAPSTEP_STEP_END()

#define ONE_STEP(distance)                                                                                   \
    HEAPSTEP_STEP_BEGIN("edge");                                                                             \
    NEAR_PAGE_END(distance)

int main(void)
{
    ONE_STEP(1);
    ONE_STEP(2);
    ONE_STEP(6);
    ONE_STEP(10);
    ONE_STEP(11);
    ONE_STEP(12);
    return 0;
}
