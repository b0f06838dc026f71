// Names its thread argv[1], and its step, the step's id and its plan argv[2]. Tests also rewrite the long
// function's name, and this file's, in the built program.
#include "case.h"
#include "heapstep.h"

#include <sys/prctl.h>

SITE void placeholder_that_the_test_overwrites_with_a_hostile_function_name(void)
{
    keep(malloc(123456));
    for (long i = 0; i < 30000000; i++)
        hide(i);
    usleep(15000);
    NO_TAIL();
}

int main(int argc, char **argv)
{
    CHECK(argc == 3);
    prctl(PR_SET_NAME, argv[1]);
    case_begin();
    for (int i = 0; i < 3; i++) {
        HEAPSTEP_STEP_BEGIN_ID(argv[2], argv[2]);
        HEAPSTEP_PLAN(argv[2], argv[2], 4096);
        placeholder_that_the_test_overwrites_with_a_hostile_function_name();
        HEAPSTEP_STEP_END();
    }
    return case_end();
}
