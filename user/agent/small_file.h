/* Files that are read whole. The caller frees the result, which ends with a NUL. */
#pragma once

#include <stddef.h>

char *small_file_read(const char *path, size_t limit, size_t *size);
/* One line, without the spaces around it. No message quotes it. */
char *small_file_read_secret(const char *path);
