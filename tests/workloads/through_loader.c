// A step that allocates, and a child, for a test that starts this program through its loader.
#include "case.h"
#include <sys/wait.h>

SITE void work(void)
{
    keep(malloc(48));
}

int main(void)
{
    case_begin();
    for (int i = 0; i < 100; i++)
        work();
    if (fork() == 0)
        _exit(0);
    CHECK(wait(NULL) > 0);
    return case_end();
}
