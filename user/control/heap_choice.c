#include "control/heap_choice.h"

#include <elf.h>
#include <fcntl.h>

#include "base/text.h"
#include "kernel/features.h"
#include "target/proc.h"

const char *const heap_via_names[] = {
    [VIA_AUTO] = "auto", [VIA_UPROBES] = "uprobes", [VIA_PROCESS] = "process", NULL};

struct heap_options heap_options_of(enum heap_mode mode, enum heap_via via, uint64_t interval)
{
    switch (mode) {
    case HEAP_EXACT:
        return (struct heap_options){PRECISION_EXACT, MECHANISM_ALLOCATOR, interval, via};
    case HEAP_AUTO:
        return (struct heap_options){PRECISION_EXACT, MECHANISM_CHEAPEST, interval, via};
    case HEAP_SAMPLED:
        return (struct heap_options){PRECISION_SAMPLED, MECHANISM_CHEAPEST, interval, via};
    case HEAP_PRELOAD:
        return (struct heap_options){PRECISION_SAMPLED, MECHANISM_USDT, interval, via};
    case HEAP_OFF:
        break;
    }
    return (struct heap_options){PRECISION_NONE, MECHANISM_CHEAPEST, interval, via};
}

static bool is_allowed(const struct heap_source *source, const struct heap_options *options)
{
    return options->precision != PRECISION_NONE &&
           (options->mechanism == MECHANISM_CHEAPEST || options->mechanism == source->mechanism);
}

/* The cheapest that is allowed and costs more than `previous`, which may be NULL. */
static const struct heap_source *next_source(const struct heap_options *options,
                                             const struct heap_source *previous)
{
    const struct heap_source *next = NULL;
    registry_for_each(source, heap_sources)
        if (is_allowed(*source, options) && (!previous || (*source)->cost > previous->cost) &&
            (!next || (*source)->cost < next->cost))
            next = *source;
    return next;
}

const struct heap_source *heap_choice_named(const struct heap_options *options)
{
    return options->mechanism == MECHANISM_CHEAPEST ? NULL : next_source(options, NULL);
}

/* The costliest is the one that needs least of a program. */
const struct heap_source *heap_choice_first(const struct heap_options *options)
{
    const struct heap_source *last = NULL;
    for (const struct heap_source *source; (source = next_source(options, last));)
        last = source;
    return last;
}

void heap_choice_lower_precision(struct process_settings *settings, enum precision precision)
{
    settings->heap_precision = precision;
    if (precision == PRECISION_NONE) {
        settings->heap_source = NULL;
        settings->is_heap_on_trial = false;
    }
}

uint64_t heap_choice_unwanted_groups(const struct process_settings *settings)
{
    const struct heap_options *options = &settings->options->heap;
    uint64_t groups = 0;
    registry_for_each(source, heap_sources)
        groups |= *source == settings->heap_source ? 0 : 1ULL << (*source)->group;
    /* Whoever asks for USDTs alone wants no traps in the C library. */
    if (options->precision == PRECISION_NONE || options->mechanism == MECHANISM_USDT)
        groups |= 1ULL << GROUP_REGIONS;
    /* These have return probes. It need not have a filter now, since it may install one at any time. */
    if (features_return_probes_break_seccomp())
        groups |= 1ULL << GROUP_HEAP | 1ULL << GROUP_REGIONS;
    return groups;
}

/* The C library's allocator is in nearly every process, so any other is the one in use. */
static const char *find_allocator(const struct process *process, const file_list *files)
{
    const char *name = NULL;
    vector_for_each(file, files) {
        const char *found = process_plan(process, *file)->plan.allocator;
        if (found && !file_is_preload_library(*file) &&
            (!name || strcmp(name, "glibc") == 0 || strcmp(name, "musl") == 0))
            name = found;
    }
    return name;
}

/* ELFCLASS32 or ELFCLASS64, or a negative errno. */
static int read_program_class(const struct process *process)
{
    AUTO_CLOSE int fd = open(proc_path(process->bound_tid, "exe").text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    unsigned char identity[EI_NIDENT] = {0};
    return fd < 0 || read(fd, identity, sizeof(identity)) < 0 ? -errno : identity[EI_CLASS];
}

/* What the files themselves show, or NULL. */
static const char *explain_by_files(const file_list *files)
{
    struct binary *only = NULL;
    size_t count = 0;
    vector_for_each(file, files) {
        if (binary_is_go(file_binary(*file)))
            return "It is written in Go, whose heap heapstep cannot trace; Go's own pprof can.";
        if (file_inode(*file)) { /* which the vDSO lacks */
            only = file_binary(*file);
            count++;
        }
    }
    if (count != 1 || binary_has_interpreter(only) || *binary_soname(only))
        return NULL;
    return binary_is_stripped(only)
               ? "It is static and stripped; install its debug symbols, or run a build that is not stripped."
               : "It is static, and has no malloc; if it has an allocator of its own, name that with "
                 "--allocator.";
}

static bool has_c_library(const struct process *process, const file_list *files)
{
    /* Unlike its allocator, its mmap is planned whatever the options. */
    vector_for_each(file, files)
        if (process_plan(process, *file)->groups >> GROUP_REGIONS & 1 &&
            !text_starts_with(binary_soname(file_binary(*file)), "ld-linux"))
            return true;
    return false;
}

static void warn_of_no_allocator(const struct process *process, const file_list *files)
{
    struct sideband *sideband = process->services->sideband;
    int class = read_program_class(process);
    const char *reason = class == ELFCLASS32 ? "It is a 32-bit program, and heapstep probes only 64-bit ones."
                                             : explain_by_files(files);
    if (!reason && has_c_library(process, files))
        reason =
            probe_request_has_standard_allocators(process->settings.options->probes)
                ? "If it has one of its own, name that with --allocator."
                : "It has none of the functions that --allocator names; add --allocator standard to trace "
                  "its malloc.";
    if (reason)
        sideband_warn(sideband, WARN_HEAP, "No allocator was found in %s, so its heap was not traced. %s",
                      process->name, reason);
    else /* It was caught on its way out, or in the middle of an exec. */
        sideband_warn(sideband, WARN_HEAP, "%s %s, so allocations may have been missed.", process->name,
                      class == -ENOENT || class == -ESRCH ? "ended before its files could be read"
                                                          : "had no C library when its files were read");
}

static void name_allocator(const struct process *process, const file_list *files,
                           struct process_settings *settings)
{
    /* Readers take a process that starts in a heap mode, and names an allocator, to have a measured heap. */
    if (!settings->heap_source && features_return_probes_break_seccomp())
        return;
    const char *name = find_allocator(process, files);
    if (!name && process->stage == STAGE_RUNNING &&
        !(heap_choice_unwanted_groups(settings) >> GROUP_HEAP & 1))
        warn_of_no_allocator(process, files);
    settings->allocator = catalog_add_string(process->services->catalog, name ? name : "");
}

struct process_settings heap_choice_review(const struct process *process, const file_list *files)
{
    struct process_settings settings = process->settings;
    uint64_t groups = 0;
    vector_for_each(file, files)
        groups |= process_plan(process, *file)->groups;
    const struct heap_source *source =
        settings.heap_precision == PRECISION_NONE ? NULL : next_source(&settings.options->heap, NULL);
    while (source && !source->can_serve(process, groups))
        source = next_source(&settings.options->heap, source);
    settings.heap_source = source;
    name_allocator(process, files, &settings);
    if (source && source->check_files && process->stage == STAGE_RUNNING)
        source->check_files(process, files);
    return settings;
}
