#include "target/proc.h"

#include <string.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/memory.h"

struct proc_path proc_path(pid_t pid, const char *name)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/%s", pid, name);
    return path;
}

struct proc_path proc_fd_path(int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
    return path;
}

FILE *proc_open(pid_t pid, const char *name, struct proc_buffer *buffer)
{
    FILE *file = fopen(proc_path(pid, name).text, "re");
    if (file)
        setvbuf(file, buffer->bytes, _IOFBF, sizeof(buffer->bytes));
    return file;
}

int proc_fail(pid_t pid, const char *action)
{
    if (errno == ENOENT || errno == ESRCH)
        return fail(-ESRCH, "no such process: pid %d; find the right one with `pidof NAME` or `ps`", pid);
    if (errno == EACCES || errno == EPERM)
        return fail(-EPERM, "not permitted to %s process %d; run heapstep with sudo", action, pid);
    return fail_errno("cannot %s process %d", action, pid);
}

static uint64_t *memory_field(struct memory_reading *memory, const char *key)
{
#define AT(field) offsetof(struct memory_reading, field)
    static const struct {
        const char *key;
        size_t offset;
    } fields[] = {
        {"VmPeak", AT(peak)},    {"VmSize", AT(size)},
        {"VmRSS", AT(resident)}, {"VmHWM", AT(high_water_mark)},
        {"RssFile", AT(shared)}, {"RssShmem", AT(shared)},
        {"VmExe", AT(text)},     {"VmLib", AT(library)},
        {"VmData", AT(heap)},    {"VmLck", AT(locked)},
        {"VmStk", AT(stack)},    {"VmPTE", AT(pte)},
    };
#undef AT
    /* The agent reads this file for every process that it meets, and most lines differ at once. */
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (*fields[i].key == *key && strcmp(fields[i].key, key) == 0)
            return (uint64_t *)((char *)memory + fields[i].offset);
    return NULL;
}

static void parse_field(struct proc_status *status, const char *key, const char *value)
{
    uint64_t number = strtoull(value, NULL, 10), *field = memory_field(&status->memory, key);
    if (field) {
        *field += number;
        status->has_memory = true;
    } else if (strcmp(key, "Name") == 0) {
        snprintf(status->name, sizeof(status->name), "%s", value);
    } else if (strcmp(key, "State") == 0) {
        status->is_zombie = *value == 'Z' || *value == 'X';
        status->is_stopped = *value == 'T';
    } else if (strcmp(key, "x86_Thread_features") == 0) {
        status->has_shadow_stack = strstr(value, "shstk") != NULL;
    } else if (strcmp(key, "Tgid") == 0) {
        status->pid = status->innermost_pid = (pid_t)number;
    } else if (strcmp(key, "Threads") == 0) {
        status->thread_count = (int)number;
    } else if (strcmp(key, "PPid") == 0) {
        status->parent_pid = (pid_t)number;
    } else if (strcmp(key, "NStgid") == 0 && strchr(value, '\t')) {
        status->innermost_pid = (pid_t)strtol(strrchr(value, '\t'), NULL, 10);
    }
}

int proc_read_status(pid_t tid, struct proc_status *status)
{
    *status = (struct proc_status){.memory.pagesize = (uint64_t)getpagesize()};
    struct proc_buffer buffer;
    GUARD(fclose) FILE *file = proc_open(tid, "status", &buffer);
    if (!file)
        return proc_fail(tid, "inspect");
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, file) > 0) {
        char *value = strstr(line, ":\t");
        if (!value)
            continue;
        *value = '\0';
        value += 2;
        value[strcspn(value, "\n")] = '\0';
        parse_field(status, line, value);
    }
    errno = ESRCH;
    return status->pid ? 0 : proc_fail(tid, "inspect");
}

/* Answers as proc_find_live_thread() does, for one thread. */
static pid_t if_live(pid_t tid)
{
    struct proc_status status;
    int result = proc_read_status(tid, &status);
    if (error_is_shortage(-result))
        return result;
    return result == 0 && status.has_memory ? tid : 0;
}

static bool is_listed(const pid_list *list, pid_t tid)
{
    vector_for_each(listed, list)
        if (*listed == tid)
            return true;
    return false;
}

int proc_list_threads(pid_t pid, pid_list *tids)
{
    GUARD(closedir) DIR *tasks = opendir(proc_path(pid, "task").text);
    if (!tasks)
        return proc_fail(pid, "inspect");
    for (const struct dirent *task; (task = readdir(tasks));)
        if (*task->d_name != '.')
            vector_push(tids, (pid_t)strtol(task->d_name, NULL, 10));
    return 0;
}

pid_t proc_find_other_thread(pid_t pid, const pid_list *except)
{
    pid_t found = is_listed(except, pid) ? 0 : if_live(pid);
    if (found)
        return found;
    pid_list tids = {0};
    int result = proc_list_threads(pid, &tids);
    if (result < 0)
        return error_is_shortage(-result) ? result : 0;
    for (size_t i = 0; !found && i < tids.count; i++)
        found = is_listed(except, tids.items[i]) ? 0 : if_live(tids.items[i]);
    vector_free(&tids);
    return found;
}

pid_t proc_find_live_thread(pid_t pid, pid_t except)
{
    return proc_find_other_thread(pid, &(pid_list){&except, 1});
}

bool proc_is_live(pid_t tid)
{
    return if_live(tid) > 0;
}

bool proc_has_ended(pid_t pid)
{
    return proc_find_live_thread(pid, 0) == 0;
}

int proc_add_descendants(pid_list *pids)
{
    VECTOR(struct proc_status) others = {0};
    GUARD(closedir) DIR *all = opendir("/proc");
    if (!all)
        return fail_errno("cannot list the processes");
    for (const struct dirent *entry; (entry = readdir(all));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        struct proc_status status;
        int result = pid > 0 && pid != getpid() ? proc_read_status(pid, &status) : -ESRCH;
        if (error_is_shortage(-result)) {
            vector_free(&others);
            return result;
        }
        if (result == 0)
            vector_push(&others, status);
    }
    for (size_t i = 0; i < pids->count; i++) {
        vector_for_each(other, &others) {
            if (other->pid && other->parent_pid == pids->items[i]) {
                vector_push(pids, other->pid);
                other->pid = 0;
            }
        }
    }
    vector_free(&others);
    return 0;
}

int proc_read_stat_field(pid_t tid, enum proc_stat_field number, uint64_t *value)
{
    struct proc_buffer buffer;
    GUARD(fclose) FILE *file = proc_open(tid, "stat", &buffer);
    char text[2048] = "";
    if (!file || !fread(text, 1, sizeof(text) - 1, file))
        return proc_fail(tid, "read the state of");
    /* The second field is the name, which may hold anything. */
    const char *field = strrchr(text, ')');
    for (unsigned passed = 2; field && passed < number; passed++)
        field = strchr(field + 1, ' ');
    *value = field ? strtoull(field, NULL, 10) : 0;
    return field ? 0 : fail(-ESRCH, "process %d has exited", tid);
}

int proc_read_limit(pid_t tid, const char *name, uint64_t *limit)
{
    struct proc_buffer buffer;
    GUARD(fclose) FILE *file = proc_open(tid, "limits", &buffer);
    if (!file)
        return proc_fail(tid, "read the limits of");
    for (char line[128]; fgets(line, sizeof(line), file);) {
        if (strncmp(line, name, strlen(name)) != 0)
            continue;
        char *digits = line + strlen(name), *end;
        *limit = strtoull(digits, &end, 10);
        *limit = end == digits ? UINT64_MAX : *limit;
        return 0;
    }
    return fail(-ESRCH, "process %d has exited", tid);
}

uint64_t proc_cpu_ns(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? clock_read_ns(clock) : 0;
}

struct proc_setting proc_read_setting(const char *path)
{
    struct proc_setting setting = {0};
    GUARD(fclose) FILE *file = fopen(path, "re");
    if (file && fgets(setting.text, sizeof(setting.text), file))
        setting.text[strcspn(setting.text, "\n")] = 0;
    return setting;
}

struct machine_times proc_machine_times(void)
{
    enum {
        COLUMN_IDLE = 3,
        COLUMN_IO_WAIT = 4,
        COLUMN_STEAL = 7
    };
    struct machine_times times = {0};
    GUARD(fclose) FILE *file = fopen("/proc/stat", "re");
    char line[256], *rest = line + strlen("cpu");
    if (!file || !fgets(line, sizeof(line), file) || strncmp(line, "cpu ", strlen("cpu ")) != 0)
        return times;
    for (int column = 0; column <= COLUMN_STEAL; column++) {
        uint64_t time = strtoull(rest, &rest, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
        if (column != COLUMN_IDLE && column != COLUMN_IO_WAIT)
            times.busy_ns += time;
        if (column == COLUMN_STEAL)
            times.stolen_ns = time;
    }
    return times;
}

size_t proc_read_memory(pid_t tid, uint64_t address, void *bytes, size_t size)
{
    struct iovec local = {bytes, size}, remote = {(void *)address, size};
    ssize_t count = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    return count < 0 ? 0 : (size_t)count;
}
