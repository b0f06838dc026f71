/* The names that a JIT gives its code in /tmp/perf-PID.map. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct perf_map;

struct perf_map_entry {
    uint64_t start, end;
    char *name;
};

/* NULL, with no error, if the process has written none. */
struct perf_map *perf_map_open(pid_t tid);
void perf_map_close(struct perf_map *map);
/* Reads what has been appended. */
void perf_map_update(struct perf_map *map);
/* The latest name for the address, or NULL. */
const char *perf_map_find(const struct perf_map *map, uint64_t address);
/* The whole of that entry, until the next update. */
const struct perf_map_entry *perf_map_find_entry(const struct perf_map *map, uint64_t address);
