// Three forked children allocate at the same addresses and free their copy of an inherited block; a fourth
// execs.
#include "case.h"
#include <sys/wait.h>
SITE void *site_before_fork(void)
{
    return keep(malloc(1001));
}
SITE void *site_child(void)
{
    return keep(malloc(203));
}
SITE void *site_before_exec(void)
{
    return keep(malloc(305));
}
SITE void *site_after_exec(void)
{
    return keep(malloc(407));
}
SITE void *site_parent_last(void)
{
    return keep(malloc(509));
}
int main(int argc, char **argv)
{
    if (argc > 1) { // the exec'd image; only the first process does the handshake
        for (int i = 0; i < 4; i++)
            site_after_exec();
        free(site_after_exec());
        return 0;
    }
    char self[4096] = {0};
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    case_begin();
    void *inherited = site_before_fork();
    site_before_fork();
    for (int c = 0; c < 4; c++) {
        pid_t pid = fork();
        CHECK(pid >= 0);
        if (pid)
            continue;
        if (c == 3) {
            for (int i = 0; i < 3; i++)
                site_before_exec();
            execl(self, argv[0], "again", (char *)NULL);
            _exit(98);
        }
        free(inherited); // the parent's copy stays live
        for (int i = 0; i < 10; i++)
            site_child();
        free(site_child());
        if (c == 0)
            _exit(0); // no exit handlers
        exit(0);
    }
    for (int c = 0, status; c < 4; c++)
        CHECK(wait(&status) > 0 && status == 0);
    site_parent_last();
    return case_end();
}
