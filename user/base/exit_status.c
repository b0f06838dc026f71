#include "base/exit_status.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

bool exit_status_is_violent(int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGKILL || signal == SIGSEGV || signal == SIGBUS || signal == SIGABRT ||
           signal == SIGILL || signal == SIGFPE || signal == SIGTRAP || signal == SIGSYS;
}

struct formatted exit_status_killer(int status, bool was_oom_killed)
{
    struct formatted killer = {""};
    const char *name = WIFSIGNALED(status) ? sigabbrev_np(WTERMSIG(status)) : NULL;
    if (was_oom_killed)
        snprintf(killer.text, sizeof(killer.text), "the OOM killer");
    else if (name)
        snprintf(killer.text, sizeof(killer.text), "SIG%s", name);
    else if (WIFSIGNALED(status))
        snprintf(killer.text, sizeof(killer.text), "signal %d", WTERMSIG(status));
    return killer;
}
