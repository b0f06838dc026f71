/* `heapstep list`: what can be probed, each line in the form that an option takes. */
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>

#include "base/interner.h"
#include "base/log.h"
#include "base/units.h"
#include "binary/usdt.h"
#include "cli/command.h"
#include "runtimes/runtime.h"
#include "target/maps.h"

typedef VECTOR(struct binary *) binaries;

struct listing {
    const char *glob;
    struct interner printed;
};

static int set_pid(void *pid, const char *value)
{
    return parse_count(value, 1, INT_MAX, pid);
}

static const struct option_spec options[] = {
    {"pid", 'p', "PID", "List what this process has mapped, with its libraries", set_pid},
    {0},
};

static void close_binaries(binaries *files)
{
    vector_for_each(file, files)
        binary_close(*file);
    vector_free(files);
}

static int open_path(const char *path, binaries *files)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return fail_errno("cannot open %s", path);
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_CLOSE int root_fd = open("/", O_PATH | O_CLOEXEC);
    struct binary *binary = binary_open(fd, real_path ? real_path : path, root_fd);
    if (!binary)
        return -ENOEXEC;
    vector_push(files, binary);
    return 0;
}

/* As a shell does, but a file in this folder comes first. */
static int open_program(const char *name, binaries *files)
{
    if (strchr(name, '/') || access(name, F_OK) == 0)
        return open_path(name, files);
    for (const char *folder = getenv("PATH"); folder && *folder; folder += strspn(folder, ":")) {
        int length = (int)strcspn(folder, ":");
        AUTO_FREE char *path = xasprintf("%.*s/%s", length, folder, name);
        if (access(path, X_OK) == 0)
            return open_path(path, files);
        folder += length;
    }
    return fail(-ENOENT, "there is no %s in this folder or in PATH; name a file, or a process with -p", name);
}

static int open_process(pid_t pid, binaries *files)
{
    AUTO(maps_free) map_entries entries = {0};
    TRY(maps_read(pid, &entries));
    AUTO_CLOSE int root_fd = maps_open_root(pid);
    TRY(root_fd);
    vector_for_each(entry, &entries) {
        if (!entry->is_executable || !entry->inode)
            continue;
        AUTO_CLOSE int fd = maps_open_file(pid, entry);
        struct binary *binary = fd >= 0 ? binary_open(fd, entry->path, root_fd) : NULL;
        if (binary)
            vector_push(files, binary);
        else
            log_warning("%s", error_message());
    }
    return 0;
}

/* The glob may match the whole line, or what follows any of its colons. */
static bool glob_selects(const char *glob, const char *line)
{
    for (const char *rest = line; rest;) {
        if (strcmp(glob, rest) == 0 || fnmatch(glob, rest, 0) == 0)
            return true;
        rest = pattern_find_separator(rest);
        rest = rest ? rest + 1 : NULL;
    }
    return false;
}

/* Takes the line. */
static void print_line(struct listing *listing, char *line, const char *remark)
{
    size_t count = listing->printed.entries.count;
    if (glob_selects(listing->glob, line) && interner_add(&listing->printed, line, strlen(line)) == count) {
        AUTO_FREE char *whole = xasprintf("%s%s%s", line, remark ? "  # " : "", remark ? remark : "");
        AUTO_FREE char *safe = text_printable(whole);
        puts(safe);
    }
    free(line);
}

static void list_allocators(struct listing *listing, struct binary *binary)
{
    AUTO(probe_plan_deinit) struct probe_plan plan = {0};
    plan_hidden_allocators(&(struct planner){&plan, binary, GROUP_HEAP});
    plan_standard_allocators(&(struct planner){&plan, binary, GROUP_HEAP});
    vector_for_each(probe, &plan.probes) {
        if (probe->site.action != ACTION_ALLOC_RETURN)
            print_line(listing, xasprintf("allocator:%s:%s", binary_path(binary), probe->name),
                       plan.allocator);
    }
    vector_for_each(warning, &plan.warnings)
        log_warning("%s", warning->text);
}

static void list_presets(struct listing *listing, struct binary *binary)
{
    registry_for_each(runtime, runtimes) {
        if ((*runtime)->is_in(binary))
            print_line(listing, xasprintf("preset:%s", (*runtime)->name), (*runtime)->summary);
    }
}

static void list_usdts(struct listing *listing, struct binary *binary)
{
    size_t count;
    const struct usdt *usdts = binary_usdts(binary, &count);
    for (size_t i = 0; i < count; i++)
        print_line(listing, xasprintf("usdt:%s:%s:%s", binary_path(binary), usdts[i].provider, usdts[i].name),
                   NULL);
}

static void list_functions(struct listing *listing, struct binary *binary)
{
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count; i++) {
        if (!symbols[i].is_function || symbols[i].is_ifunc || strstr(symbols[i].name, ".cold"))
            continue;
        AUTO_FREE char *name = demangle(symbols[i].name);
        print_line(listing, xasprintf("uprobe:%s:%s", binary_path(binary), name), NULL);
    }
}

static int list(const binaries *files, const char *glob)
{
    void (*const sections[])(struct listing *, struct binary *) = {list_allocators, list_presets, list_usdts,
                                                                   list_functions};
    struct listing listing = {.glob = glob};
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
        vector_for_each(file, files)
            sections[i](&listing, *file);
    size_t count = listing.printed.entries.count;
    interner_free(&listing.printed);
    if (fflush(stdout) != 0 && errno != EPIPE)
        return fail_errno("cannot write the list");
    if (count)
        return 0;
    AUTO_FREE char *hint =
        pattern_hint(&(struct pattern){.function = (char *)glob}, files->items, files->count);
    return fail(-ENOENT,
                "nothing matches '%s'%s. Functions that are inlined or stripped cannot be listed, and "
                "a program's libraries are listed only with -p",
                glob, hint);
}

static const struct command list_command;

static int run(int argc, char **argv)
{
    uint64_t pid = 0;
    struct operands operands;
    if (command_parse(&list_command, argc, argv, (struct option_group[]){{options, &pid}, {0}}, &operands) <
        0)
        return error_report(2);
    int glob_index = pid ? 0 : 1;
    if (operands.after_dashes || operands.word_count < glob_index || operands.word_count > glob_index + 1) {
        error_set("list takes -p PID or a file, and at most one glob; quote the glob, as in 'sqlite3_*'");
        return error_report(2);
    }
    const char *glob = operands.word_count > glob_index ? operands.words[glob_index] : "*";
    AUTO(close_binaries) binaries files = {0};
    int result = pid ? open_process((pid_t)pid, &files) : open_program(operands.words[0], &files);
    return result < 0 || list(&files, glob) < 0 ? error_report(1) : 0;
}

static const struct command list_command = {
    .name = "list",
    .order = 80,
    .summary = "List the allocators, presets, USDT probes and functions that can be traced",
    .usage = "(-p PID | BINARY) [GLOB]",
    .examples = "  sudo heapstep list -p $(pidof -s postgres) 'usdt:*'\n"
                "  heapstep -l ./server '*handle*'\n",
    .run = run,
};
REGISTER(commands, list_command);
