#include "cli/pids.h"

#include <limits.h>

#include "base/guard.h"
#include "base/units.h"

int pids_parse(const char *value, pid_list *pids)
{
    AUTO_FREE char *list = xstrdup(value);
    bool has_pid = false;
    char *rest;
    for (const char *word = strtok_r(list, ", \t\r\n", &rest); word;
         word = strtok_r(NULL, ", \t\r\n", &rest)) {
        uint64_t pid;
        if (parse_count(word, 1, INT_MAX, &pid) < 0)
            return fail(-EINVAL, "'%s' is not a pid; to trace a program by name, use -p \"$(pidof NAME)\"",
                        word);
        has_pid = true;
        bool is_new = true;
        vector_for_each(earlier, pids)
            is_new &= *earlier != (pid_t)pid;
        if (is_new)
            vector_push(pids, (pid_t)pid);
    }
    return has_pid ? 0 : fail(-EINVAL, "no pid was given; is the program running?");
}
