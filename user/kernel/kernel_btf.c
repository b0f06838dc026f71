#include "kernel/kernel_btf.h"

#include <bpf/btf.h>
#include <string.h>

#include "base/error.h"
#include "base/guard.h"
#include "base/memory.h"

DEFINE_GUARD(struct btf *, btf__free)

static const struct btf_type *find_type(const struct btf *btf, const char *name, unsigned kind)
{
    int id = btf__find_by_name_kind(btf, name, kind);
    return id > 0 ? btf__type_by_id(btf, (unsigned)id) : NULL;
}

static bool is_named(const struct btf *btf, unsigned name_offset, const char *name)
{
    return strcmp(btf__name_by_offset(btf, name_offset), name) == 0;
}

static bool has_helper(const struct btf *btf, const char *name)
{
    const struct btf_type *helpers = find_type(btf, "bpf_func_id", BTF_KIND_ENUM);
    for (int i = 0; helpers && i < btf_vlen(helpers); i++)
        if (is_named(btf, btf_enum(helpers)[i].name_off, name))
            return true;
    return false;
}

/*
 * In bytes, or -1. Looks inside anonymous members too, in which Red Hat wraps the fields that it changes.
 */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the kernel's types are nested. */
static int member_offset(const struct btf *btf, const struct btf_type *type, const char *name)
{
    for (int i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];
        int inner = member->name_off ? -1 : member_offset(btf, btf__type_by_id(btf, member->type), name);
        if (inner >= 0 || is_named(btf, member->name_off, name))
            return (int)btf_member_bit_offset(type, (unsigned)i) / 8 + MAX(inner, 0);
    }
    return -1;
}

static bool has_member(const struct btf *btf, const struct btf_type *type, const char *name)
{
    return member_offset(btf, type, name) >= 0;
}

/* The type is that of a pointer to the tracepoint's handler, which takes a context and then the arguments. */
static int tracepoint_argument_count(const struct btf *btf, const char *type_name)
{
    const struct btf_type *name = find_type(btf, type_name, BTF_KIND_TYPEDEF);
    const struct btf_type *pointer = name ? btf__type_by_id(btf, name->type) : NULL;
    const struct btf_type *handler = pointer ? btf__type_by_id(btf, pointer->type) : NULL;
    return handler ? btf_vlen(handler) - 1 : 0;
}

static void list_missing(const struct btf *btf, char *list, size_t size)
{
    const struct {
        const char *name;
        bool is_present;
    } needs[] = {
        /*
         * Linux 6.1. This cannot be found by trial: without the allocator, loading a tracing program that
         * uses such a map fires a WARN_ONCE in the verifier, which panics a host that has panic_on_warn.
         */
        {"hash maps that grow safely while tracing (bpf_mem_alloc)",
         find_type(btf, "bpf_mem_alloc", BTF_KIND_STRUCT)},
        /* 6.1 */
        {"task iterators for one process",
         has_member(btf, find_type(btf, "bpf_iter_link_info", BTF_KIND_UNION), "task")},
        /* 5.18 */
        {"the previous state in sched_switch", tracepoint_argument_count(btf, "btf_trace_sched_switch") >= 4},
        {"bpf_copy_from_user_task", has_helper(btf, "BPF_FUNC_copy_from_user_task")},
        /* 5.17 */
        {"bpf_loop", has_helper(btf, "BPF_FUNC_loop")},
        {"signal_struct.group_exec_task",
         has_member(btf, find_type(btf, "signal_struct", BTF_KIND_STRUCT), "group_exec_task")},
    };
    for (size_t i = 0; i < ARRAY_SIZE(needs); i++) {
        size_t length = strlen(list);
        if (!needs[i].is_present)
            snprintf(list + length, size - length, "%s%s", length ? ", " : "", needs[i].name);
    }
}

static bool has_uretprobe_syscall(const struct btf *btf)
{
    /* The three are one function, and which name BTF gives it depends on the version of pahole. */
    return find_type(btf, "__x64_sys_uretprobe", BTF_KIND_FUNC) ||
           find_type(btf, "__ia32_sys_uretprobe", BTF_KIND_FUNC) ||
           find_type(btf, "__do_sys_uretprobe", BTF_KIND_FUNC);
}

/* Its size is 0 if there is none. */
static struct btf_var_secinfo find_variable(const struct btf *btf, const struct btf_type *section,
                                            const char *name)
{
    for (int i = 0; section && i < btf_vlen(section); i++)
        if (is_named(btf, btf__type_by_id(btf, btf_var_secinfos(section)[i].type)->name_off, name))
            return btf_var_secinfos(section)[i];
    return (struct btf_var_secinfo){0};
}

static int32_t from_run_queue(const struct btf *btf, const struct btf_type *section, const char *name)
{
    struct btf_var_secinfo run_queue = find_variable(btf, section, "runqueues"),
                           variable = find_variable(btf, section, name);
    return run_queue.size && variable.size ? (int32_t)(variable.offset - run_queue.offset) : 0;
}

static struct cpu_variables find_cpu_variables(const struct btf *btf)
{
    const struct btf_type *section = find_type(btf, ".data..percpu", BTF_KIND_DATASEC);
    struct cpu_variables found = {
        .preempt_count_at = from_run_queue(btf, section, "__preempt_count"),
        .hrtimer_bases_at = from_run_queue(btf, section, "hrtimer_bases"),
        .timer_bases_at = from_run_queue(btf, section, "timer_bases"),
        .softnet_data_at = from_run_queue(btf, section, "softnet_data"),
    };
    found.timer_bases_size = found.timer_bases_at ? find_variable(btf, section, "timer_bases").size : 0;
    /* From Linux 6.2 to 6.14, x86-64 keeps the count in a struct. */
    int32_t hot_at = from_run_queue(btf, section, "pcpu_hot");
    int member =
        hot_at ? member_offset(btf, find_type(btf, "pcpu_hot", BTF_KIND_STRUCT), "preempt_count") : -1;
    if (member >= 0)
        found.preempt_count_at = hot_at + member;
    /* The kernels that have local_interrupt_disable() count its nesting in bits 16 to 23. */
    bool counts_disabling = find_variable(btf, section, "local_interrupt_disable_state").size;
    found.hardirq_mask = counts_disabling ? 0x7f000000 : 0x7fff0000;
    return found;
}

int kernel_btf_read_abilities(const struct kernel_abilities **abilities)
{
    static struct kernel_abilities known;
    static bool is_known;
    *abilities = &known;
    if (is_known)
        return 0;
    GUARD(btf__free) struct btf *btf = btf__parse_raw(KERNEL_BTF_PATH);
    if (!btf)
        return fail_errno("cannot read the kernel's BTF from " KERNEL_BTF_PATH);
    list_missing(btf, known.missing, sizeof(known.missing));
    known.has_uretprobe_syscall = has_uretprobe_syscall(btf);
    known.cpu_variables = find_cpu_variables(btf);
    is_known = true;
    return 0;
}
