/* The value of -p. */
#pragma once

#include "target/proc.h"

/* Appends those that are new. They may be separated by commas or by spaces, as pidof prints them. */
int pids_parse(const char *value, pid_list *pids);
