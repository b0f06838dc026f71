/* Finds files on this machine. The caller frees each path. */
#pragma once

/* Beside heapstep, as built, or in ../lib/heapstep, as installed. NULL with a message. */
char *install_find_preload_library(void);
/* The program that execvp() would run, or NULL. */
char *install_find_program(const char *name);
