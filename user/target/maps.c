#include "target/maps.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/guard.h"
#include "base/text.h"
#include "target/proc.h"

static uint64_t next_number(char **text, int base)
{
    uint64_t number = strtoull(*text, text, base);
    *text += **text != '\0';
    return number;
}

static struct map_entry parse_line(char *line)
{
    struct map_entry entry = {.start = next_number(&line, 16)};
    entry.end = next_number(&line, 16);
    entry.is_executable = line[2] == 'x';
    line += strlen("rwxp ");
    entry.file_offset = next_number(&line, 16);
    uint64_t major = next_number(&line, 16), minor = next_number(&line, 16);
    entry.device = makedev(major, minor);
    entry.inode = next_number(&line, 10);
    line += strspn(line, " ");
    line[strcspn(line, "\n")] = '\0';
    entry.path =
        xstrndup(line, strlen(line) - (text_ends_with(line, " (deleted)") ? strlen(" (deleted)") : 0));
    return entry;
}

int maps_read(pid_t pid, map_entries *entries)
{
    struct proc_buffer buffer;
    GUARD(fclose) FILE *file = proc_open(pid, "maps", &buffer);
    if (!file)
        return proc_fail(pid, "read the memory map of");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        struct map_entry entry = parse_line(line);
        /* A map that changes while it is read can repeat a range; the later line is the newer. */
        while (entries->count && vector_last(entries)->end > entry.start)
            free(entries->items[--entries->count].path);
        vector_push(entries, entry);
    }
    return entries->count ? 0 : fail(-ESRCH, "process %d has exited", pid);
}

void maps_free(map_entries *entries)
{
    vector_for_each(entry, entries)
        free(entry->path);
    vector_free(entries);
}

int maps_open_root(pid_t pid)
{
    int fd = open(proc_path(pid, "root").text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? proc_fail(pid, "open the root folder of") : fd;
}

/* Opening a device or a FIFO can block or act, so each file is first opened by path alone. */
static int reopen_regular(int path_fd, const char *name)
{
    struct stat status;
    if (path_fd < 0 || fstat(path_fd, &status) < 0)
        return fail_errno("cannot open %s", name);
    if (!S_ISREG(status.st_mode))
        return fail(-ENOEXEC, "%s is not a regular file", name);
    int fd = open(proc_fd_path(path_fd).text, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? fail_errno("cannot read %s", name) : fd;
}

int maps_open_in_root(int root_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
    AUTO_CLOSE int path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
    return reopen_regular(path_fd, path);
}

static int open_by_name(pid_t pid, const struct map_entry *entry)
{
    AUTO_CLOSE int root_fd = maps_open_root(pid);
    return root_fd < 0 ? root_fd : maps_open_in_root(root_fd, entry->path);
}

static struct proc_path link_to_file(pid_t pid, const struct map_entry *entry)
{
    AUTO_FREE char *name = xasprintf("map_files/%" PRIx64 "-%" PRIx64, entry->start, entry->end);
    return proc_path(pid, name);
}

bool maps_stat_file(pid_t pid, const struct map_entry *entry, struct stat *status)
{
    return stat(link_to_file(pid, entry).text, status) == 0 && status->st_ino == entry->inode;
}

static int open_same_file(pid_t pid, const struct map_entry *entry, int path_fd)
{
    AUTO_CLOSE int fd = path_fd < 0 ? open_by_name(pid, entry) : reopen_regular(path_fd, entry->path);
    if (fd < 0)
        return fd;
    /* On overlayfs the map and the file can give different devices, so only the inode is compared. */
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_ino != entry->inode)
        return fail(-ESTALE, "%s is no longer the file that process %d has mapped", entry->path, pid);
    return TAKE_FD(fd);
}

int maps_open_file(pid_t pid, const struct map_entry *entry)
{
    /* map_files needs CAP_CHECKPOINT_RESTORE, and the mapping may have been split since it was listed. */
    AUTO_CLOSE int path_fd = open(link_to_file(pid, entry).text, O_PATH | O_CLOEXEC);
    bool was_forbidden = path_fd < 0 && errno == EPERM;
    int fd = open_same_file(pid, entry, path_fd);
    if (was_forbidden && (fd == -ENOENT || fd == -ESTALE))
        return fail(-ENOKEY, "%s was deleted or replaced; run as root, or with CAP_CHECKPOINT_RESTORE",
                    entry->path);
    return fd;
}
