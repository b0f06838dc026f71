#include "kernel/hooks.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/vector.h"
#include "heapstep.skel.h"
#include "kernel/programs.h"

enum {
    TASK_HOOK_COUNT = 2,  /* on exit and on exec */
    TASK_HOOK_COPIES = 3, /* shared.bpf.h tells why there are copies */
    SCHEDULER_HOOK_COUNT = 3
};

struct hooks {
    const struct heapstep_bpf *skeleton;
    struct kernel_options options;
    VECTOR(struct bpf_link *) links;
    struct bpf_link *scheduler_links[SCHEDULER_HOOK_COUNT], *text_guard_links[TEXT_GUARD_HOOK_COUNT];
    uint64_t misses[TASK_HOOK_COUNT][TASK_HOOK_COPIES];
};

struct hooks *hooks_create(const struct programs *programs, const struct kernel_options *options)
{
    struct hooks *hooks = NEW(struct hooks);
    *hooks = (struct hooks){programs->skeleton, *options};
    return hooks;
}

void hooks_destroy(struct hooks *hooks)
{
    if (hooks)
        hooks_detach(hooks);
    free(hooks);
}

static int keep_link(struct hooks *hooks, const struct bpf_program *program, struct bpf_link *link)
{
    if (!link)
        return fail_errno("cannot attach the BPF program %s", bpf_program__name(program));
    vector_push(&hooks->links, link);
    return 0;
}

/* One event for each CPU: events that follow a thread would make each of its context switches slower. */
static int attach_perf_events(struct hooks *hooks, const struct bpf_program *program, uint64_t counter,
                              uint64_t period)
{
    struct perf_event_attr attributes = {.size = sizeof(attributes),
                                         .type = PERF_TYPE_SOFTWARE,
                                         .config = counter,
                                         .sample_period = period,
                                         .disabled = true};
    for (int cpu = 0; period && cpu < libbpf_num_possible_cpus(); cpu++) {
        int event = (int)syscall(SYS_perf_event_open, &attributes, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (event < 0 && errno == ENODEV) /* offline */
            continue;
        if (event < 0 && (errno == EACCES || errno == EPERM))
            return fail(-EPERM, "perf events are not permitted; run heapstep with sudo, or set "
                                "kernel.perf_event_paranoid to 2 or less");
        if (event < 0)
            return fail_errno("cannot open a perf event on CPU %d", cpu);
        TRY(keep_link(hooks, program, bpf_program__attach_perf_event(program, event)));
    }
    return 0;
}

static const struct bpf_program *task_hook(const struct hooks *hooks, size_t hook, size_t copy)
{
    __auto_type all = &hooks->skeleton->progs;
    const struct bpf_program *copies[TASK_HOOK_COUNT][TASK_HOOK_COPIES] = {
        {all->on_task_exit, all->on_task_exit_2, all->on_task_exit_3},
        {all->on_exec, all->on_exec_2, all->on_exec_3},
    };
    return copies[hook][copy];
}

bool hooks_may_have_missed_task(struct hooks *hooks)
{
    bool has_missed = false;
    for (size_t hook = 0; hook < TASK_HOOK_COUNT; hook++) {
        size_t skipped_copies = 0;
        for (size_t copy = 0; copy < TASK_HOOK_COPIES; copy++) {
            struct bpf_prog_info info = {0};
            bpf_obj_get_info_by_fd(bpf_program__fd(task_hook(hooks, hook, copy)), &info,
                                   &(__u32){sizeof(info)});
            skipped_copies += info.recursion_misses > hooks->misses[hook][copy];
            hooks->misses[hook][copy] = info.recursion_misses;
        }
        has_missed |= skipped_copies == TASK_HOOK_COPIES;
    }
    return has_missed;
}

static int attach_once(const struct bpf_program *program, struct bpf_link **link)
{
    if (!*link && bpf_program__autoload(program) && !(*link = bpf_program__attach(program)))
        return fail_errno("cannot attach the BPF program %s", bpf_program__name(program));
    return 0;
}

int hooks_attach_scheduler(struct hooks *hooks)
{
    __auto_type all = &hooks->skeleton->progs;
    const struct bpf_program *wanted[SCHEDULER_HOOK_COUNT] = {all->on_switch, all->on_waking, all->on_wakeup};
    for (size_t i = 0; i < SCHEDULER_HOOK_COUNT; i++)
        TRY(attach_once(wanted[i], &hooks->scheduler_links[i]));
    return 0;
}

void hooks_detach_scheduler(struct hooks *hooks)
{
    for (size_t i = 0; i < SCHEDULER_HOOK_COUNT; i++)
        bpf_link__destroy(TAKE(hooks->scheduler_links[i]));
}

int hooks_attach(struct hooks *hooks)
{
    const struct kernel_options *options = &hooks->options;
    __auto_type all = &hooks->skeleton->progs;
    for (size_t hook = 0; hook < TASK_HOOK_COUNT; hook++) {
        for (size_t copy = 0; copy < TASK_HOOK_COPIES; copy++) {
            const struct bpf_program *program = task_hook(hooks, hook, copy);
            TRY(keep_link(hooks, program, bpf_program__attach(program)));
        }
    }
    const struct bpf_program *for_commands[] = {all->on_fork, all->on_fork_2, all->on_fork_3, all->on_signal};
    for (size_t i = 0; options->has_command && i < ARRAY_SIZE(for_commands); i++)
        TRY(keep_link(hooks, for_commands[i], bpf_program__attach(for_commands[i])));
    TRY(keep_link(hooks, all->on_new_task, bpf_program__attach(all->on_new_task)));
    TRY(keep_link(hooks, all->on_rename, bpf_program__attach(all->on_rename)));
    if (options->fault_period)
        TRY(keep_link(hooks, all->on_resident_change, bpf_program__attach(all->on_resident_change)));
    TRY(hooks_attach_scheduler(hooks));
    TRY(attach_perf_events(hooks, all->on_cpu_clock, PERF_COUNT_SW_CPU_CLOCK,
                           options->sample_hz ? NS_PER_S / options->sample_hz : 0));
    return attach_perf_events(hooks, all->on_page_fault, PERF_COUNT_SW_PAGE_FAULTS, options->fault_period);
}

int hooks_attach_text_guard(struct hooks *hooks, int links[TEXT_GUARD_HOOK_COUNT])
{
    __auto_type all = &hooks->skeleton->progs;
    const struct bpf_program *wanted[TEXT_GUARD_HOOK_COUNT] = {all->on_syscall, all->on_syscall_return};
    for (size_t i = 0; i < TEXT_GUARD_HOOK_COUNT; i++) {
        TRY(attach_once(wanted[i], &hooks->text_guard_links[i]));
        links[i] = bpf_link__fd(hooks->text_guard_links[i]);
    }
    return 0;
}

void hooks_detach(struct hooks *hooks)
{
    hooks_detach_scheduler(hooks);
    for (size_t i = 0; i < TEXT_GUARD_HOOK_COUNT; i++)
        bpf_link__destroy(TAKE(hooks->text_guard_links[i]));
    vector_for_each(link, &hooks->links)
        bpf_link__destroy(*link);
    vector_free(&hooks->links);
}
