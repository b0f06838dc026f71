// Starts a copy of itself in each way that there is. Every copy allocates one block.
#include "family.h"
#include <spawn.h>
#include <stdio.h>

static char self[4096];
static char *arguments[] = {self, "copy", NULL};

MALLOC_SITE(site_copy, 71)
MALLOC_SITE(site_parent, 73)
MALLOC_SITE(site_orphan, 79)

static void *exec_copy(void *unused)
{
    execv(self, arguments);
    _exit(98);
    return unused;
}

static void by_vfork(void)
{
    pid_t child = vfork();
    if (!child) {
        execv(self, arguments);
        _exit(98);
    }
    await_child(child);
}

static void by_posix_spawn(void)
{
    pid_t child;
    CHECK(posix_spawn(&child, self, NULL, NULL, arguments, environ) == 0);
    await_child(child);
}

static void by_shell(void)
{
    CHECK(setenv("SELF", self, 1) == 0 && system("\"$SELF\" copy") == 0);
}

static void by_exec_from_a_thread(void)
{
    pid_t child = fork();
    if (!child)
        pthread_join(start_thread(exec_copy, NULL), NULL);
    await_child(child);
}

static void by_double_fork(void)
{
    int ended[2];
    CHECK(pipe(ended) == 0);
    pid_t child = fork();
    if (!child) {
        if (fork())
            _exit(0);
        setsid();
        site_orphan();
        exec_copy(NULL);
    }
    await_child(child);
    close(ended[1]);
    CHECK(read(ended[0], &child, 1) == 0);
}

int main(int argc, char **argv)
{
    void (*ways[])(void) = {by_vfork, by_posix_spawn, by_shell, by_exec_from_a_thread, by_double_fork};
    if (argc > 1)
        return !site_copy();
    CHECK(readlink("/proc/self/exe", self, sizeof self - 1) > 0);
    for (int i = 0; i < 5; i++) {
        ways[i]();
        site_parent();
    }
    return 0;
}
