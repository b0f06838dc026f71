/*
 * The kernel names a process after the file that it executes. So every program that is started as
 * `ld-linux-x86-64.so.2 ./program` has the loader's name, where people expect the program's.
 */
#pragma once

#include <stdbool.h>
#include <string.h>

static inline bool is_name_of_loader(const char *name)
{
    static const char *const starts[] = {"ld-linux", "ld-musl", "ld.so", "ld-2."};
    for (size_t i = 0; i < sizeof(starts) / sizeof(*starts); i++)
        if (strncmp(name, starts[i], strlen(starts[i])) == 0)
            return true;
    return false;
}
