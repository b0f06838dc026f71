#pragma once

#include "target/proc.h"

/* Opens a cgroup given by its folder, or by the path that /proc/PID/cgroup shows. */
int cgroup_open(const char *path);
/* Appends the processes in the cgroup and below it. After a failure the list is incomplete. */
int cgroup_list(int cgroup_fd, pid_list *pids);
