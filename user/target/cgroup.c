#include "target/cgroup.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/vfs.h>

#include "base/guard.h"

DEFINE_GUARD(FILE *, endmntent)

static int open_if_cgroup(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (fd < 0 || fstatfs(fd, &system) < 0 ||
        (system.f_type != CGROUP2_SUPER_MAGIC && system.f_type != CGROUP_SUPER_MAGIC))
        return -1;
    return TAKE_FD(fd);
}

int cgroup_open(const char *path)
{
    int fd = open_if_cgroup(path);
    GUARD(endmntent) FILE *mounts = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; fd < 0 && *path && mounts && (mount = getmntent(mounts));) {
        AUTO_FREE char *below = xasprintf("%s/%s", mount->mnt_dir, path);
        if (strcmp(mount->mnt_type, "cgroup2") == 0)
            fd = open_if_cgroup(below);
    }
    if (fd < 0)
        return fail(-ENOENT,
                    "'%s' is not a cgroup; give its folder under /sys/fs/cgroup, or the path that "
                    "/proc/PID/cgroup shows",
                    path);
    return fd;
}

/* A cgroup may be removed at any time, which is no failure. */
static int fail_if_short(void)
{
    return error_is_shortage(errno) ? fail_errno("cannot list a cgroup") : 0;
}

static int list_members(int cgroup_fd, pid_list *pids)
{
    int fd = openat(cgroup_fd, "cgroup.procs", O_RDONLY | O_CLOEXEC);
    GUARD(fclose) FILE *members = fd < 0 ? NULL : fdopen(fd, "r");
    if (!members)
        return fail_if_short();
    for (char line[32]; fgets(line, sizeof(line), members);) {
        pid_t pid = (pid_t)strtol(line, NULL, 10);
        if (pid > 0) /* 0 is a process outside our pid namespace */
            vector_push(pids, pid);
    }
    return 0;
}

int cgroup_list(int cgroup_fd, pid_list *pids) /* NOLINT(misc-no-recursion): as deep as the cgroups are */
{
    TRY(list_members(cgroup_fd, pids));
    int own_fd = openat(cgroup_fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    GUARD(closedir) DIR *folder = own_fd < 0 ? NULL : fdopendir(own_fd);
    if (!folder)
        return fail_if_short();
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        AUTO_CLOSE int child_fd = openat(cgroup_fd, entry->d_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        TRY(child_fd < 0 ? fail_if_short() : cgroup_list(child_fd, pids));
    }
    return 0;
}
