/* The name of a program that was started through its loader. See base/loader_names.h. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

/* If `name`, which is the kernel's for the process, is a loader's, replaces it with that of the program. */
void program_name_correct(pid_t tid, char *name, size_t size);
