/* What /proc tells about a process. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "base/vector.h"
#include "event/event.h"

typedef VECTOR(pid_t) pid_list;

struct proc_path {
    char text[96];
};

struct proc_path proc_path(pid_t pid, const char *name);
/* A path by which one of our own descriptors can be opened again. */
struct proc_path proc_fd_path(int fd);

/* Left to itself, stdio reads /proc a kilobyte at a time. The buffer must outlive the file. */
struct proc_buffer {
    char bytes[4096];
};

FILE *proc_open(pid_t pid, const char *name, struct proc_buffer *buffer);
/* Explains errno after a failed `action` on a process: -ESRCH if it has gone. */
int proc_fail(pid_t pid, const char *action);

struct proc_status {
    char name[64];
    pid_t pid, parent_pid;
    pid_t innermost_pid; /* its pid in its own namespace */
    int thread_count;
    bool is_zombie, is_stopped, has_memory, has_shadow_stack;
    struct memory_reading memory;
};

int proc_read_status(pid_t tid, struct proc_status *status);
/*
 * A thread that still has its memory, the leader if possible, but not `except`. 0 if there is none, and an
 * error if that cannot be told.
 */
pid_t proc_find_live_thread(pid_t pid, pid_t except);
pid_t proc_find_other_thread(pid_t pid, const pid_list *except);
/* Both are false if that cannot be told. */
bool proc_is_live(pid_t tid);
bool proc_has_ended(pid_t pid);
int proc_list_threads(pid_t pid, pid_list *tids);
/* Appends the descendants of the processes in the list, parents first. Leaves out heapstep itself. */
int proc_add_descendants(pid_list *pids);

/* As proc(5) numbers them. */
enum proc_stat_field {
    PROC_START_TIME = 22,
    PROC_START_BRK = 47
};

int proc_read_stat_field(pid_t tid, enum proc_stat_field number, uint64_t *value);
/* The soft one, by its name in /proc/PID/limits. prlimit() would need CAP_SYS_RESOURCE for another user's. */
int proc_read_limit(pid_t tid, const char *name, uint64_t *limit);
/* 0 once it has been reaped. */
uint64_t proc_cpu_ns(pid_t pid);

struct proc_setting {
    char text[128]; /* empty if it cannot be read */
};

/* The first line of a file in /proc/sys or /sys. */
struct proc_setting proc_read_setting(const char *path);

/* Over all CPUs, since boot. `busy_ns` includes `stolen_ns`, the time that a hypervisor took. */
struct machine_times {
    uint64_t busy_ns, stolen_ns;
};

struct machine_times proc_machine_times(void);
/* Returns how many bytes it could read, from the start. */
size_t proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size);
