/* The names that a JIT gives its code in /tmp/perf-PID.map. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct perf_map;

/* NULL, with no error, if the process has written none. */
struct perf_map *perf_map_open(pid_t tid);
void perf_map_close(struct perf_map *map);
/* Reads what has been appended. */
void perf_map_update(struct perf_map *map);
/* The latest name for the address, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
