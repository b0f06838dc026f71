/* Finds where a path leads, following no symbolic link that somebody else could have planted. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

struct output_place {
    int folder; /* an O_PATH descriptor, or -1; the caller closes it, after a failure too */
    struct stat folder_status;
    char name[NAME_MAX + 1];
    bool exists;
    struct stat status;  /* if it exists; never that of a link */
    bool is_kernel_link; /* a link in /proc to an open file, such as /dev/stdout leads to */
};

int output_place_find(const char *path, struct output_place *place);
/* Whether it was made by neither root nor us, in a folder that lets others make things. */
bool output_place_is_planted(const struct output_place *place);
