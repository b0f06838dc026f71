// with_pid PID COMMAND...: runs the command under that pid. For use in a test's own pid namespace.
#include "fork_with_id.h"

int main(int argc, char **argv)
{
    pid_t child = fork_with_id(atoi(argv[1]));
    if (!child) {
        execvp(argv[2], argv + 2);
        _exit(98);
    }
    await_child(child);
    return 0;
}
