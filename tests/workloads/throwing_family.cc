// A parent and its child throw through a step. Either dies if the step is given a return probe.
#include "case.h"
#include <sys/wait.h>

extern "C" SITE void thrower(int round)
{
    if (hide(round) % 2)
        throw round;
}

static void throw_and_catch()
{
    for (int round = 0; round < 10; round++) {
        try {
            thrower(round);
        } catch (int) {
        }
    }
}

int main()
{
    pid_t child = fork();
    int status = 0;
    CHECK(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
    throw_and_catch();
    return 0;
}
