#include "base/output_file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>

#include "base/caller.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/output_place.h"
#include "base/table.h"

struct output_file {
    char *name;
    enum output_policy policy;
    struct output_place place;
    int fd;
    FILE *stream;
    int write_error;
    char hidden_name[32]; /* set while the new file has a name that is not its final one */
    bool is_regular, is_committed;
};

static bool is_same_file(const struct stat *left, const struct stat *right)
{
    return left->st_dev == right->st_dev && left->st_ino == right->st_ino;
}

static int explain(int code)
{
    const char *fix = error_general_fix(code);
    if (code == ENOSPC || code == EDQUOT)
        fix = "; free some space, or write to another disk";
    else if (code == EACCES || code == EPERM || code == EROFS)
        fix = "; choose a path that you can write to";
    return fail(-code, "%s%s", strerror(code), fix);
}

static int name_failure(const struct output_file *file, int result)
{
    return result < 0 ? fail(result, "cannot write %s: %s", file->name, error_message()) : 0;
}

static void choose_hidden_name(struct output_file *file)
{
    snprintf(file->hidden_name, sizeof(file->hidden_name), ".heapstep-%016" PRIx64,
             hash_mix(clock_now_ns() ^ (uint64_t)getpid() << 40));
}

static int fail_without_hidden_name(struct output_file *file)
{
    file->hidden_name[0] = 0;
    return explain(errno);
}

/* Finds out now whether the renames of a commit will work. */
static int check_replaceable(const struct output_file *file)
{
    const struct output_place *place = &file->place;
    if (faccessat(place->folder, place->name, W_OK, AT_EACCESS) < 0)
        return explain(errno);
    bool only_owners_rename = (place->folder_status.st_mode & S_ISVTX) && geteuid() != 0 &&
                              geteuid() != place->folder_status.st_uid;
    if (only_owners_rename && place->status.st_uid != geteuid())
        return fail(-EPERM, "it belongs to another user; choose another name");
    if (file->policy != OUTPUT_KEEP_OLD)
        return 0;
    AUTO_FREE char *old_name = xasprintf("%s.old", place->name);
    struct stat old;
    if (fstatat(place->folder, old_name, &old, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : explain(errno);
    if (S_ISDIR(old.st_mode) || (only_owners_rename && old.st_uid != geteuid()))
        return fail(-EEXIST, "the present one cannot become %s; move that, or choose another name", old_name);
    return 0;
}

static int create_new(struct output_file *file)
{
    /* A file without a name vanishes if we are killed, but naming it later takes /proc. */
    if (access("/proc/self/fd", X_OK) == 0)
        file->fd = openat(file->place.folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file->fd < 0) {
        choose_hidden_name(file);
        file->fd = openat(file->place.folder, file->hidden_name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
    }
    if (file->fd < 0)
        return fail_without_hidden_name(file);
    file->is_regular = true;
    uid_t user;
    gid_t group;
    /* Some file systems have neither modes nor owners, which is no reason to refuse them. */
    if (fchmod(file->fd, 0600) < 0)
        log_debug("cannot set the mode of %s", file->name);
    if (caller_identity(&user, &group) && fchown(file->fd, user, group) < 0)
        log_warning("cannot make user %u the owner of %s: %s", user, file->name, strerror(errno));
    return 0;
}

static int open_in_place(struct output_file *file)
{
    const struct output_place *place = &file->place;
    if (!place->is_kernel_link && output_place_is_planted(place))
        return fail(-EPERM, "it is another user's FIFO or device; choose another name");
    int flags = O_WRONLY | O_APPEND | O_NOCTTY | O_CLOEXEC | (place->is_kernel_link ? 0 : O_NOFOLLOW);
    file->fd = openat(place->folder, place->name, flags | O_NONBLOCK);
    if (file->fd < 0 && errno == ENXIO && S_ISFIFO(place->status.st_mode)) {
        log_info("Waiting for a reader of %s", file->name);
        file->fd = openat(place->folder, place->name, flags);
    }
    struct stat opened;
    if (file->fd < 0 || fstat(file->fd, &opened) < 0)
        return explain(errno);
    /* A deleted file's inode number is soon used again, so the number alone proves little. */
    if (!is_same_file(&opened, &place->status) || opened.st_mode != place->status.st_mode ||
        opened.st_uid != place->status.st_uid)
        return fail(-EAGAIN, "it was replaced while it was being opened");
    return 0;
}

static int open_destination(struct output_file *file, const char *path)
{
    struct output_place *place = &file->place;
    if (strcmp(path, "-") == 0) {
        file->fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        place->exists = true;
        return file->fd < 0 || fstat(file->fd, &place->status) < 0 ? explain(errno) : 0;
    }
    TRY(output_place_find(path, place));
    if (!place->exists)
        return create_new(file);
    mode_t mode = place->status.st_mode;
    if (S_ISCHR(mode) || S_ISFIFO(mode) || (S_ISREG(mode) && place->is_kernel_link))
        return open_in_place(file);
    if (!S_ISREG(mode))
        return fail(S_ISDIR(mode) ? -EISDIR : -EINVAL, "it is a %s; name a file",
                    S_ISDIR(mode) ? "folder" : "disk or a socket");
    TRY(check_replaceable(file));
    return create_new(file);
}

struct output_file *output_file_open(const char *path, enum output_policy policy)
{
    GUARD(output_file_destroy) struct output_file *file = NEW(struct output_file);
    file->name = xstrdup(strcmp(path, "-") == 0 ? "standard output" : path);
    file->policy = policy;
    file->fd = file->place.folder = -1;
    return name_failure(file, open_destination(file, path)) < 0 ? NULL : TAKE(file);
}

void output_file_destroy(struct output_file *file)
{
    if (!file)
        return;
    fclose_guard(&file->stream);
    if (file->hidden_name[0])
        unlinkat(file->place.folder, file->hidden_name, 0);
    close_guard(&file->fd);
    close_guard(&file->place.folder);
    free(file->name);
    free(file);
}

static int give_name(struct output_file *file)
{
    const struct output_place *place = &file->place;
    if (!file->hidden_name[0]) {
        /* A link cannot replace a file, but a rename can. */
        AUTO_FREE char *self = xasprintf("/proc/self/fd/%d", file->fd);
        choose_hidden_name(file);
        if (linkat(AT_FDCWD, self, place->folder, file->hidden_name, AT_SYMLINK_FOLLOW) < 0)
            return fail_without_hidden_name(file);
    }
    AUTO_FREE char *old_name = xasprintf("%s.old", place->name);
    if (file->policy == OUTPUT_KEEP_OLD && faccessat(place->folder, place->name, F_OK, AT_EACCESS) == 0 &&
        renameat(place->folder, place->name, place->folder, old_name) < 0)
        return explain(errno);
    if (renameat(place->folder, file->hidden_name, place->folder, place->name) < 0)
        return explain(errno);
    file->hidden_name[0] = 0;
    return 0;
}

int output_file_commit(struct output_file *file)
{
    if (file->is_regular && !file->is_committed)
        TRY(name_failure(file, give_name(file)));
    file->is_committed = true;
    return 0;
}

int output_file_finish(struct output_file *file)
{
    if (file->stream)
        fflush(file->stream);
    return file->write_error ? name_failure(file, explain(file->write_error)) : output_file_commit(file);
}

int output_file_write(struct output_file *file, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size && !file->write_error;) {
        ssize_t written = write(file->fd, (const char *)bytes + done, size - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = file->fd, .events = POLLOUT}, 1, -1);
        else if (written == 0 || errno != EINTR)
            file->write_error = written ? errno : EIO;
    }
    return file->write_error ? name_failure(file, explain(file->write_error)) : 0;
}

/* A plain stream would forget why an earlier write failed. */
static ssize_t write_from_stream(void *file, const char *bytes, size_t size)
{
    return output_file_write(file, bytes, size) < 0 ? 0 : (ssize_t)size;
}

FILE *output_file_stream(struct output_file *file)
{
    if (!file->stream)
        file->stream = fopencookie(file, "w", (cookie_io_functions_t){.write = write_from_stream});
    if (!file->stream)
        abort();
    return file->stream;
}

const char *output_file_name(const struct output_file *file)
{
    return file->name;
}

int output_file_fd(const struct output_file *file)
{
    return file->fd;
}

bool output_file_is_regular(const struct output_file *file)
{
    return file->is_regular;
}

bool output_file_overwrites(const struct output_file *file, int fd)
{
    struct stat status;
    return file->place.exists && fstat(fd, &status) == 0 && is_same_file(&status, &file->place.status);
}

static bool is_old_name_of(const struct output_file *file, const char *name)
{
    AUTO_FREE char *old_name = xasprintf("%s.old", file->place.name);
    return file->policy == OUTPUT_KEEP_OLD && file->place.exists && strcmp(old_name, name) == 0;
}

bool output_file_collides(const struct output_file *file, const struct output_file *other)
{
    const struct output_place *here = &file->place, *there = &other->place;
    if (file->is_regular && other->is_regular)
        return is_same_file(&here->folder_status, &there->folder_status) &&
               (strcmp(here->name, there->name) == 0 || is_old_name_of(file, there->name) ||
                is_old_name_of(other, here->name));
    return here->exists && there->exists && !S_ISCHR(here->status.st_mode) &&
           is_same_file(&here->status, &there->status);
}
