#include "capture/files.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/worker.h"
#include "binary/unwind_rules.h"
#include "capture/calibrate.h"

/* Unused files stay open for the next process that needs them, up to this many. */
enum {
    MAX_UNUSED_FILES = 64
};
/* About two seconds' work. */
enum {
    LARGEST_AWAITED_CONVERSION = 8 << 20
};

/* Each holds a few descriptors while it waits, and the programs need some too. */
enum {
    MAX_CONVERSIONS_AHEAD = 32
};

struct files {
    struct programs *programs;
    struct output *output;
    struct worker *converter;
    VECTOR(struct file *) all;
    struct table identity_by_module, rule_numbers;
    struct ranges sites, rows;
    const struct probe *probes[MAX_SITES];
    size_t conversions; /* begun, and not yet taken in */
    bool has_new_rules;
    char *failure; /* why a mapped file could last not be opened */
};

struct files *files_create(struct programs *programs, struct output *output)
{
    struct files *files = NEW(struct files);
    files->programs = programs;
    files->output = output;
    files->converter = worker_create("converter", 1);
    files->identity_by_module = TABLE_OF(uint64_t);
    files->rule_numbers = TABLE_OF(uint32_t);
    files->sites.capacity = MAX_SITES;
    files->rows.capacity = MAX_RULE_ROWS;
    return files;
}

static void close_file(struct files *files, size_t index)
{
    struct file *file = files->all.items[index];
    vector_remove(&files->all, index);
    vector_for_each(entry, &file->plans) {
        struct file_plan *plan = *entry;
        memset(&files->probes[plan->sites.first], 0, plan->sites.count * sizeof(const struct probe *));
        ranges_give_back(&files->sites, &plan->sites);
        probe_plan_deinit(&plan->plan);
        free(plan);
    }
    vector_free(&file->plans);
    ranges_give_back(&files->rows, &file->rows);
    binary_close(file->binary);
    binary_close(file->naming_binary);
    free(file);
}

void files_destroy(struct files *files)
{
    if (!files)
        return;
    worker_destroy(files->converter);
    while (files->all.count)
        close_file(files, files->all.count - 1);
    vector_free(&files->all);
    table_free(&files->identity_by_module);
    table_free(&files->rule_numbers);
    ranges_free(&files->sites);
    ranges_free(&files->rows);
    free(files->failure);
    free(files);
}

struct file *file_retain(struct file *file)
{
    if (file)
        file->references++;
    return file;
}

void file_release(struct file *file)
{
    if (file && --file->references == 0)
        file->last_used = clock_now_ns();
}

/* Closes the file that has been unused for longest, if more than `allowed` are. */
static bool evict(struct files *files, size_t allowed)
{
    size_t unused = 0, oldest = 0;
    for (size_t i = 0; i < files->all.count; i++) {
        const struct file *file = files->all.items[i];
        if (!file->references && (!unused++ || file->last_used < files->all.items[oldest]->last_used))
            oldest = i;
    }
    if (unused > allowed)
        close_file(files, oldest);
    return unused > allowed;
}

static bool take_range(struct files *files, struct ranges *ranges, size_t count, struct range *range)
{
    while (!ranges_take(ranges, count, range))
        if (count > ranges->capacity || !evict(files, 0))
            return false;
    return true;
}

/* Two files with one path and no build id must still be two modules. */
static module_id module_of(struct files *files, const struct binary *binary, uint64_t identity)
{
    struct catalog *catalog = files->output->catalog;
    struct module module = {catalog_add_string(catalog, binary_path(binary)),
                            catalog_add_string(catalog, binary_build_id(binary))};
    for (unsigned version = 2;; version++) {
        module_id id = catalog_add_module(catalog, module);
        bool is_new;
        uint64_t *owner = table_insert(&files->identity_by_module, id, &is_new);
        if (is_new || module.build_id || *owner == identity) {
            *owner = identity;
            return id;
        }
        AUTO_FREE char *path = xasprintf("%s#%u", binary_path(binary), version);
        module.path = catalog_add_string(catalog, path);
    }
}

static struct file *find(const struct files *files, uint64_t identity)
{
    vector_for_each(file, &files->all)
        if ((*file)->identity == identity)
            return file_retain(*file);
    return NULL;
}

static struct file *add(struct files *files, struct binary *binary, uint64_t identity)
{
    if (!binary)
        return NULL;
    struct file *file = NEW(struct file);
    *file = (struct file){
        .binary = binary,
        .module = module_of(files, binary, identity),
        .identity = identity,
        .is_own_sampler = text_starts_with(binary_soname(binary), "libheapstep-preload"),
        .unwinding = MAPPING_NO_ROWS,
    };
    vector_push(&files->all, file);
    return file_retain(file);
}

static uint64_t identity_of(const struct stat *status)
{
    const uint64_t facts[] = {status->st_dev, status->st_ino, (uint64_t)status->st_size,
                              (uint64_t)status->st_mtim.tv_sec, (uint64_t)status->st_mtim.tv_nsec};
    return hash_bytes(facts, sizeof(facts));
}

static struct file *open_descriptor(struct files *files, int fd, const char *path, pid_t tid)
{
    struct stat status;
    if (fstat(fd, &status) < 0) {
        fail_errno("cannot inspect %s", path);
        return NULL;
    }
    uint64_t identity = identity_of(&status);
    struct file *file = find(files, identity);
    if (file)
        return file;
    AUTO_CLOSE int root_fd = maps_open_root(tid);
    file = add(files, binary_open(fd, path, MAX(root_fd, -1)), identity);
    if (file)
        file->inode = status.st_ino;
    return file;
}

/* A JIT may map a file that is not ELF, and a mapping may just have gone. Neither hides a probe. */
static void warn_if_hidden(struct files *files, const char *path, int cause)
{
    char *failure;
    if (cause == ENOKEY)
        failure = xstrdup(error_message());
    else if (error_is_shortage(cause) || cause == EACCES || cause == EPERM)
        failure = xasprintf("%s could not be opened (%s)%s", path, strerror(cause),
                            cause == EMFILE ? error_general_fix(cause) : "; see `heapstep doctor`");
    else
        return;
    free(files->failure);
    files->failure = failure;
    output_warn(files->output, WARN_HEAP | WARN_STEPS, "A file was not probed: %s.", failure);
}

struct file *files_open_mapped(struct files *files, pid_t tid, const struct map_entry *entry)
{
    if (strcmp(entry->path, "[vdso]") == 0) {
        /* Every process of our architecture has the same one as we do. */
        const uint64_t identity = 0;
        struct file *vdso = find(files, identity);
        const void *own = (const void *)getauxval(AT_SYSINFO_EHDR);
        return vdso || !own
                   ? vdso
                   : add(files, binary_open_memory(own, entry->end - entry->start, entry->path), identity);
    }
    struct stat status;
    struct file *file = maps_stat_file(tid, entry, &status) ? find(files, identity_of(&status)) : NULL;
    if (file)
        return file;
    errno = 0;
    AUTO_CLOSE int fd = maps_open_file(tid, entry);
    file = fd < 0 ? NULL : open_descriptor(files, fd, entry->path, tid);
    if (!file)
        warn_if_hidden(files, entry->path, fd < 0 ? -fd : errno);
    return file;
}

int files_check_request(const struct files *files, const struct probe_request *request, const file_list *list,
                        const char *hint)
{
    VECTOR(struct binary *) binaries = {0};
    vector_for_each(file, list)
        vector_push(&binaries, (*file)->binary);
    int result = probe_request_check(request, binaries.items, binaries.count);
    vector_free(&binaries);
    if (result < 0 && files->failure)
        return fail(result, "%s", files->failure);
    return result < 0 ? fail(result, "%s\n%s, add --allow-unmatched.", error_message(), hint) : 0;
}

struct file *files_open_path(struct files *files, const char *path)
{
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_CLOSE int root_fd = maps_open_root(getpid());
    AUTO_CLOSE int fd =
        real_path ? maps_open_in_root(root_fd, real_path) : fail_errno("cannot find %s", path);
    return fd < 0 ? NULL : open_descriptor(files, fd, real_path, getpid());
}

static void install_sites(struct files *files, struct file_plan *plan)
{
    bool is_long_nop_cheap = calibrate_favours_long_nop(&files->programs->control->traps);
    uint32_t site = plan->sites.first;
    vector_for_each(probe, &plan->plan.probes) {
        /* An operand relative to the ip counts from the short nop. */
        bool uses_ip = false;
        for (size_t i = 0; i < SITE_OPERAND_COUNT; i++)
            uses_ip |= probe->site.operands[i].source == OPERAND_REGISTER &&
                       probe->site.operands[i].base == REGISTER_IP;
        /* The kernel refuses a long nop that crosses into the next page. */
        bool fits_page = (probe->file_offset + 1) % COPY_PAGE + LONG_NOP_SIZE < COPY_PAGE;
        if (probe->has_long_nop && fits_page && !uses_ip && is_long_nop_cheap) {
            probe->file_offset++;
            probe->site.flags |= SITE_LONG_NOP;
        }
        plan->groups |= 1ULL << probe->site.group;
        files->programs->sites[site] = probe->site;
        files->probes[site++] = probe;
    }
}

struct file_plan *files_plan(struct files *files, struct file *file, const struct probe_request *request)
{
    vector_for_each(plan, &file->plans)
        if ((*plan)->request == request)
            return *plan;
    struct file_plan *plan = NEW(struct file_plan);
    plan->request = request;
    vector_push(&file->plans, plan);
    if (binary_fd(file->binary) < 0)
        return plan;
    probe_plan_init(&plan->plan, request, file->binary);
    if (take_range(files, &files->sites, plan->plan.probes.count, &plan->sites))
        install_sites(files, plan);
    else
        output_warn(files->output, WARN_HEAP | WARN_STEPS,
                    "%s was not probed, as there is room for %d probes in all; narrow the --step patterns.",
                    binary_path(file->binary), MAX_SITES);
    return plan;
}

const struct probe *files_probe_at(const struct files *files, uint32_t site)
{
    return site < MAX_SITES ? files->probes[site] : NULL;
}

/* The last number is kept for the rules that no longer fit. */
static uint32_t rule_number(struct files *files, struct unwind_rule rule)
{
    uint64_t key;
    memcpy(&key, &rule, sizeof(key));
    uint32_t *number = table_find(&files->rule_numbers, key);
    if (number)
        return *number;
    uint32_t next = (uint32_t)files->rule_numbers.count;
    if (next == MAX_RULES - 1)
        rule = (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    else
        *(uint32_t *)table_insert(&files->rule_numbers, key, NULL) = next;
    files->programs->rules[next] = rule;
    return next;
}

static void install_rows(struct files *files, struct file *file, const unwind_rows *rows)
{
    if (!rows->count) {
        file->unwinding = MAPPING_OPAQUE;
        return;
    }
    file->rows_base = rows->items[0].address;
    if (vector_last(rows)->address - file->rows_base > UINT32_MAX ||
        !take_range(files, &files->rows, rows->count, &file->rows)) {
        log_debug("no room for the %zu unwind rules of %s", rows->count, binary_path(file->binary));
        return;
    }
    struct rule_row *out = &files->programs->rule_rows[file->rows.first];
    vector_for_each(row, rows)
        *out++ = (struct rule_row){(uint32_t)(row->address - file->rows_base), rule_number(files, row->rule)};
    file->unwinding = MAPPING_ROWS;
}

struct conversion {
    struct job job;
    struct files *files;
    struct file *file;
    struct binary *binary;
    unwind_rows rows;
    int result;
};

static void run_conversion(struct job *job)
{
    struct conversion *conversion = CONTAINER_OF(job, struct conversion, job);
    conversion->result = unwind_rules_convert(conversion->binary, &conversion->rows);
}

static void finish_conversion(struct job *job)
{
    struct conversion *conversion = CONTAINER_OF(job, struct conversion, job);
    /* There is nowhere to put them if the programs failed to load. */
    if (conversion->result == 0 && conversion->files->programs->rule_rows)
        install_rows(conversion->files, conversion->file, &conversion->rows);
    conversion->files->has_new_rules = true;
    conversion->files->conversions--;
    vector_free(&conversion->rows);
    binary_close(conversion->binary);
    file_release(conversion->file);
    free(conversion);
}

static bool is_worth_awaiting(struct binary *binary)
{
    return unwind_rules_source_size(binary) <= LARGEST_AWAITED_CONVERSION;
}

void files_convert(struct files *files, struct file *file, bool can_wait)
{
    if (file->is_converted_or_queued)
        return;
    file->is_converted_or_queued = true;
    /* A handle of its own, so that what libdw caches for it is freed afterwards. */
    struct binary *binary = binary_reopen(file->binary);
    if (!binary)
        return;
    files->conversions++;
    struct conversion *conversion = NEW(struct conversion);
    *conversion = (struct conversion){{run_conversion, finish_conversion}, files, file_retain(file), binary};
    if (can_wait && is_worth_awaiting(binary)) {
        run_conversion(&conversion->job);
        finish_conversion(&conversion->job);
    } else {
        worker_submit(files->converter, &conversion->job);
    }
}

void files_convert_ahead(struct files *files, struct file *file)
{
    if (files->conversions < MAX_CONVERSIONS_AHEAD && is_worth_awaiting(file->binary))
        files_convert(files, file, false);
}

void files_await_conversions(struct files *files)
{
    /* One at a time, since each holds much memory until it is taken in. */
    while (files->conversions)
        worker_wait(files->converter, files->conversions - 1);
}

bool files_tidy(struct files *files)
{
    worker_collect(files->converter);
    while (files->all.count > MAX_UNUSED_FILES && evict(files, MAX_UNUSED_FILES))
        continue;
    bool has_new_rules = files->has_new_rules;
    files->has_new_rules = false;
    return has_new_rules;
}

bool file_list_has(const file_list *files, const struct file *file)
{
    vector_for_each(listed, files)
        if (*listed == file)
            return true;
    return false;
}

void file_list_release(file_list *files)
{
    vector_for_each(file, files)
        file_release(*file);
    vector_free(files);
}
