// Blocks that live on in children. The argument names what the processes do with them.
#include "case.h"
#include <sys/wait.h>

#define MIB (1 << 20)

SITE void *site_inherited(void)
{
    return keep(malloc(50 * MIB));
}
SITE void *site_later(void)
{
    return keep(malloc(20 * MIB));
}
SITE void *site_worker(void)
{
    return keep(malloc(3 * MIB));
}

// The parent exits, and the child returns once it has.
static void daemonize(void)
{
    pid_t parent = getpid();
    if (fork())
        _exit(0);
    while (getppid() == parent)
        usleep(1000);
}

int main(int argc, char **argv)
{
    case_begin();
    void *inherited = site_inherited();
    if (strcmp(argv[1], "daemon") == 0) {
        daemonize();
        daemonize();
        site_later();
        free(inherited);
        return 0;
    }
    // The worker keeps its copy until the parent has freed its own and allocated again.
    int go[2];
    char byte = 0;
    CHECK(pipe(go) == 0);
    if (!fork()) {
        CHECK(read(go[0], &byte, 1) == 1);
        site_worker();
        _exit(0);
    }
    free(inherited);
    site_later();
    CHECK(write(go[1], &byte, 1) == 1 && wait(NULL) > 0);
    return case_end();
}
