/*
 * ROUNDS steps `request`, each of which allocates 1000, 200 and 30 bytes and holds one step `parse`, which
 * allocates and frees 7. The 1000 are freed inside the request, the 200 after it, and the 30 never.
 */
#include "case.h"
#include "heapstep.h"

SITE static void *request(void)
{
    HEAPSTEP_STEP_BEGIN("request");
    void *scratch = keep(malloc(1000)), *reply = keep(malloc(200));
    HEAPSTEP_STEP_BEGIN_ID("parse", "caf\xc3\xa9 \xff");
    free(keep(malloc(7)));
    HEAPSTEP_STEP_END();
    free(scratch);
    keep(malloc(30));
    HEAPSTEP_STEP_END();
    return reply;
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    case_begin();
    for (long rounds = atol(argv[1]); rounds > 0; rounds--)
        free(request());
    return case_end();
}
