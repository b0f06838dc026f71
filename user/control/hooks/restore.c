#include "control/hooks/restore.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "abi/hook_rings.h"
#include "base/table.h"
#include "control/hooks/patches.h"
#include "target/proc.h"

#define GUARDIAN_NAME "hook-guardian"

enum {
    MAX_SWEEPS = 50,
    SWEEP_PAUSE_MS = 10,
    READY_WAIT_MS = 10000
};

/* `inodes` is NULL for any stub. */
static int restore_if_among(pid_t pid, const struct table *inodes)
{
    AUTO(maps_free) map_entries mappings = {0};
    pid_t tid = proc_find_live_thread(pid, 0);
    TRY(maps_read(tid > 0 ? tid : pid, &mappings));
    bool is_wanted = !inodes;
    vector_for_each(mapping, &mappings)
        is_wanted |= inodes && strcmp(mapping->path, HOOKS_PATH(HOOKS_STUB_NAME)) == 0 &&
                     table_find(inodes, mapping->inode);
    AUTO(stub_close) struct stub stub = NO_STUB;
    if (is_wanted)
        TRY(stub_claim(&stub, tid, &mappings));
    if (!stub.base)
        return 0;
    /* Nobody will read the pool again, unless a relative is still traced through it. */
    uint64_t pool = stub.base + stub_file_layout()->pool;
    int removed = patches_remove(&stub);
    AUTO_CLOSE int fd = stub_open_memfd(tid, pool, pool + sizeof(struct hook_pool), sizeof(struct hook_pool));
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, sizeof(struct hook_pool));
    return removed;
}

int restore_process(pid_t pid)
{
    return restore_if_among(pid, NULL);
}

struct watch {
    uint64_t inode, start_time; /* of the process */
};

/* Returns whether another may be needed: a process can fork while it is being restored. */
static bool sweep(const struct table *inodes, uint64_t since)
{
    GUARD(closedir) DIR *folder = opendir("/proc");
    bool has_found = false;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        uint64_t start_time;
        if (pid <= 0 || proc_read_stat_field(pid, PROC_START_TIME, &start_time) < 0 || start_time < since)
            continue;
        /* A heapstep that is dying may close our socket before it lets its locks go. */
        int result = restore_if_among(pid, inodes);
        has_found |= result > 0 || result == -EBUSY;
    }
    return has_found;
}

void guardian_run_if_asked(int argc, char **argv)
{
    if (argc != 1 || strcmp(argv[0], GUARDIAN_NAME) != 0)
        return;
    prctl(PR_SET_NAME, GUARDIAN_NAME);
    close_range(STDERR_FILENO + 1, ~0U, 0);
    send(STDIN_FILENO, "", 1, MSG_NOSIGNAL);
    struct table inodes = TABLE_OF(bool);
    uint64_t since = UINT64_MAX;
    for (struct watch watch; recv(STDIN_FILENO, &watch, sizeof(watch), 0) == sizeof(watch);) {
        table_insert(&inodes, watch.inode, NULL);
        since = MIN(since, watch.start_time);
    }
    for (int i = 0; inodes.count && i < MAX_SWEEPS && sweep(&inodes, since); i++)
        poll(NULL, 0, SWEEP_PAUSE_MS);
    _exit(0);
}

struct guardian {
    pid_t pid;
    int channel;
};

/* In a session of its own and with every signal blocked, so that what ends heapstep's job spares it. */
static int spawn(struct guardian *guardian, int channel)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel, STDERR_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &all);
    int error = posix_spawn(&guardian->pid, "/proc/self/exe", &actions, &attributes,
                            (char *[]){GUARDIAN_NAME, NULL}, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return -error;
}

struct guardian *guardian_start(void)
{
    struct guardian *guardian = NEW(struct guardian);
    int ends[2] = {-1, -1};
    int result =
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : spawn(guardian, ends[1]);
    guardian->channel = ends[0];
    close_guard(&ends[1]);
    char ready = 1;
    if (result == 0 && poll(&(struct pollfd){ends[0], POLLIN}, 1, READY_WAIT_MS) == 1 &&
        recv(ends[0], &ready, 1, 0) == 1 && !ready)
        return guardian;
    guardian_finish(guardian);
    error_set("the guardian, which takes them out if heapstep is killed, did not start (%s)",
              strerror(result ? -result : ECHILD));
    return NULL;
}

int guardian_watch(struct guardian *guardian, pid_t pid, uint64_t stub_inode)
{
    struct watch watch = {stub_inode};
    TRY(proc_read_stat_field(pid, PROC_START_TIME, &watch.start_time));
    if (send(guardian->channel, &watch, sizeof(watch), MSG_NOSIGNAL | MSG_DONTWAIT) < 0)
        return fail(-EPIPE,
                    "the guardian, which takes them out if heapstep is killed, has ended or is stopped");
    return 0;
}

void guardian_finish(struct guardian *guardian)
{
    if (!guardian)
        return;
    /* A child of ours may have a copy of the descriptor. */
    shutdown(guardian->channel, SHUT_RDWR);
    close_guard(&guardian->channel);
    if (guardian->pid > 0)
        waitpid(guardian->pid, NULL, WUNTRACED);
    free(guardian);
}

bool guardian_is(const struct guardian *guardian, pid_t pid)
{
    return guardian && guardian->pid == pid;
}
