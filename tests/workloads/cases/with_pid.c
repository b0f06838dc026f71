// with_pid PID COMMAND...: runs the command under that pid. For use in a test's own pid namespace.
#include "family.h"
#include <linux/sched.h>
#include <sys/syscall.h>

int main(int argc, char **argv)
{
    pid_t wanted = atoi(argv[1]);
    struct clone_args request = {
        .exit_signal = SIGCHLD, .set_tid = (unsigned long)&wanted, .set_tid_size = 1};
    pid_t child = syscall(SYS_clone3, &request, sizeof request);
    if (!child) {
        execvp(argv[2], argv + 2);
        _exit(98);
    }
    await_child(child);
    return 0;
}
