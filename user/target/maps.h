/* A process's memory map, and the files behind it. `pid` may be any of its threads that is alive. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "base/vector.h"

struct map_entry {
    uint64_t start, end, file_offset, inode;
    dev_t device;
    bool is_executable;
    char *path; /* as the process sees it, without " (deleted)"; "" or "[name]" if there is no file */
};

typedef VECTOR(struct map_entry) map_entries;

/* Sorted by address. -ESRCH if the thread has gone. */
int maps_read(pid_t pid, map_entries *entries);
void maps_free(map_entries *entries);

/* The process's root folder. */
int maps_open_root(pid_t pid);
/*
 * Opens the very file that is mapped, though it be deleted or replaced; never one outside the root by name.
 * -ENOKEY if it takes CAP_CHECKPOINT_RESTORE.
 */
int maps_open_file(pid_t pid, const struct map_entry *entry);
/* Cheaper, but may fail where that succeeds. */
bool maps_stat_file(pid_t pid, const struct map_entry *entry, struct stat *status);
/* Opens a regular file for reading. No link or `..` leads out of the root. */
int maps_open_in_root(int root_fd, const char *path);
