#include "base/output_place.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/caller.h"
#include "base/guard.h"
#include "base/memory.h"

enum {
    MAX_LINKS = 40
};

struct walk {
    struct output_place *place;
    char rest[PATH_MAX];
    int links;
};

static bool is_trusted(uid_t owner)
{
    uid_t caller;
    gid_t group;
    caller_identity(&caller, &group);
    return owner == 0 || owner == geteuid() || owner == caller;
}

bool output_place_is_planted(const struct output_place *place)
{
    return !is_trusted(place->status.st_uid) &&
           ((place->folder_status.st_mode & (S_IWGRP | S_IWOTH)) || !is_trusted(place->folder_status.st_uid));
}

static int fail_with(int code)
{
    return fail(-code, "%s%s", strerror(code), error_general_fix(code));
}

/* Takes over `folder`, the result of an open. */
static int enter(struct output_place *place, int folder)
{
    if (folder < 0)
        return fail_with(errno);
    close_guard(&place->folder);
    place->folder = folder;
    if (fstat(folder, &place->folder_status) < 0)
        return fail_with(errno);
    return S_ISDIR(place->folder_status.st_mode) ? 0 : fail_with(ENOTDIR);
}

/* Puts `path` before what is left to walk. */
static int prepend(struct walk *walk, const char *path)
{
    AUTO_FREE char *joined = xasprintf("%s%s", path, walk->rest);
    if (strlen(joined) >= sizeof(walk->rest))
        return fail_with(ENAMETOOLONG);
    memcpy(walk->rest, joined, strlen(joined) + 1);
    return *path == '/' ? enter(walk->place, open("/", O_PATH | O_CLOEXEC)) : 0;
}

static int take_name(struct walk *walk)
{
    const char *name = walk->rest + strspn(walk->rest, "/");
    size_t length = strcspn(name, "/");
    if (length == 0 || length > NAME_MAX)
        return fail_with(length ? ENAMETOOLONG : EISDIR);
    memcpy(walk->place->name, name, length);
    walk->place->name[length] = 0;
    memmove(walk->rest, name + length, strlen(name + length) + 1);
    return 0;
}

static int follow(struct walk *walk, int link)
{
    const struct output_place *place = walk->place;
    /* Where anyone can write, even a link of root's may have been moved or hard-linked there. */
    if (output_place_is_planted(place) || (place->folder_status.st_mode & S_IWOTH))
        return fail(-ELOOP,
                    "%s is a symbolic link in a folder that other users can write to, so it is not "
                    "followed; give the real path",
                    place->name);
    if (++walk->links > MAX_LINKS)
        return fail_with(ELOOP);
    char target[PATH_MAX] = {0};
    if (readlinkat(link, "", target, sizeof(target) - 1) < 0)
        return fail_with(errno);
    return prepend(walk, target);
}

static bool is_in_proc(int folder)
{
    struct statfs filesystem;
    return fstatfs(folder, &filesystem) == 0 && filesystem.f_type == PROC_SUPER_MAGIC;
}

/* Returns 1 at the end of the path. Each entry is judged by its descriptor, so it cannot be swapped. */
static int step(struct walk *walk)
{
    struct output_place *place = walk->place;
    TRY(take_name(walk));
    bool is_last = !walk->rest[0];
    /* The text of a link in /proc is only a description, so the kernel has to follow it. */
    place->is_kernel_link = is_in_proc(place->folder);
    AUTO_CLOSE int entry =
        openat(place->folder, place->name, O_PATH | O_CLOEXEC | (place->is_kernel_link ? 0 : O_NOFOLLOW));
    if (entry < 0 && errno == ENOENT)
        return is_last ? 1 : fail(-ENOENT, "there is no folder %s; create it first", place->name);
    if (entry < 0 || fstat(entry, &place->status) < 0)
        return fail_with(errno);
    if (S_ISLNK(place->status.st_mode))
        return follow(walk, entry);
    place->exists = is_last;
    return is_last ? 1 : enter(place, TAKE_FD(entry));
}

int output_place_find(const char *path, struct output_place *place)
{
    *place = (struct output_place){.folder = -1};
    struct walk walk = {.place = place};
    if (!*path)
        return fail(-ENOENT, "the file's name is empty");
    if (*path != '/')
        TRY(enter(place, open(".", O_PATH | O_CLOEXEC)));
    int result = prepend(&walk, path);
    while (result == 0)
        result = step(&walk);
    return MIN(result, 0);
}
