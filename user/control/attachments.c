#include "control/attachments.h"

#include "kernel/slots.h"
#include "kernel/uprobes.h"

/* Each makes a hit slower in every process that has a breakpoint at its address. */
enum {
    MAX_DORMANT_LINKS = 256
};

struct attachment {
    struct file *file;
    unsigned group;
    link_list links;
    bool is_hooked; /* it has no probes, and needs none */
};

typedef VECTOR(struct attachment) attachment_list;

struct attachments {
    attachment_list list;
    uint32_t ticket;   /* of new probes; BPF has another while they are being rebound */
    link_list dormant; /* muted, and without their breakpoints until the next exec */
    unsigned rebind_count;
    uint64_t incomplete_since;
};

struct attachments *attachments_create(const struct process *process)
{
    struct attachments *attachments = NEW(struct attachments);
    process->state->ticket = attachments->ticket = slots_next_ticket(process->services->kernel->slots);
    process->state->hold.bound_tid = (uint32_t)process->pid;
    return attachments;
}

void attachments_destroy(struct attachments *attachments)
{
    if (attachments)
        vector_free(&attachments->list);
    free(attachments);
}

static struct uprobes *uprobes_of(const struct process *process)
{
    return process->services->kernel->uprobes;
}

static bool has_action(const struct file_plan *plan, enum probe_action action)
{
    vector_for_each(probe, &plan->plan.probes)
        if (probe->site.action == action)
            return true;
    return false;
}

/*
 * Some probes serve only to hold a process. The one that tells that the bound thread is leaving depends on
 * which thread that is. For any but the leader there are two places, used in turn, since on older kernels a
 * thread that is parked at one keeps the next probe from being placed there.
 */
static bool is_needed(const struct process *process, const struct file_plan *plan, const struct probe *probe)
{
    bool is_held = process->settings.is_held, has_leader = process->bound_tid == process->pid;
    if (probe->site.action == ACTION_LOAN)
        return process->settings.options->heap.via != VIA_UPROBES && (!is_held || probe->is_for_commands);
    if (probe->site.action == ACTION_PRCTL)
        return process->settings.options->heap.via != VIA_UPROBES;
    if (probe->site.action == ACTION_PTRACE)
        return is_held;
    if (probe->site.action == ACTION_THREAD_EXIT)
        return is_held && (has_leader || !has_action(plan, ACTION_THREAD_END));
    if (probe->site.action == ACTION_THREAD_END)
        return is_held && !has_leader && probe->pair == process->attachments->rebind_count % 2;
    return true;
}

void attachments_add_refused(const struct process *process, struct file *file, unsigned group)
{
    vector_push(&process->attachments->list, (struct attachment){file_retain(file), group});
}

int attachments_add(const struct process *process, struct file *file, const struct file_plan *plan,
                    unsigned group)
{
    uprobe_points points = {0};
    uint32_t ticket = process->attachments->ticket + process->state->unload_count % TICKET_STEP;
    /* Of the probes at one address, the kernel runs the one attached last first. */
    for (uint32_t i = plan->sites.count; i-- > 0;) {
        const struct probe *probe = &plan->plan.probes.items[i];
        union probe_cookie cookie = {
            .site = (uint16_t)(plan->sites.first + i), .slot = (uint16_t)process->key.slot, .ticket = ticket};
        if (probe->site.group == group && is_needed(process, plan, probe))
            vector_push(&points, (struct uprobe_point){probe->file_offset, probe->semaphore_offset,
                                                       cookie.value, probe->site.flags & SITE_RETURN_PROBE});
    }
    struct attachment attachment = {file_retain(file), group};
    int result = uprobes_attach(uprobes_of(process), binary_fd(file_binary(file)), process->pid,
                                process->bound_tid, &points, &attachment.links);
    vector_push(&process->attachments->list, attachment);
    vector_free(&points);
    return result;
}

static uint64_t groups_in(const struct process *process, const struct file *file, size_t least_links)
{
    uint64_t groups = 0;
    vector_for_each(attachment, &process->attachments->list)
        if ((!file || attachment->file == file) && attachment->links.count >= least_links)
            groups |= 1ULL << attachment->group;
    return groups;
}

uint64_t attachments_tried(const struct process *process, const struct file *file)
{
    return groups_in(process, file, 0);
}

uint64_t attachments_placed(const struct process *process, const struct file *file)
{
    return groups_in(process, file, 1);
}

static void remove_at(const struct process *process, size_t index, bool is_urgent)
{
    struct attachment *attachment = &process->attachments->list.items[index];
    uprobes_detach(uprobes_of(process), &attachment->links, is_urgent);
    file_release(attachment->file);
    vector_remove(&process->attachments->list, index);
}

void attachments_remove_groups(const struct process *process, uint64_t groups, bool is_urgent)
{
    bool has_removed_probes = false;
    for (size_t i = process->attachments->list.count; i-- > 0;) {
        const struct attachment *attachment = &process->attachments->list.items[i];
        if (!(groups >> attachment->group & 1))
            continue;
        has_removed_probes |= attachment->is_hooked || attachment->links.count;
        remove_at(process, i, is_urgent);
    }
    /* Dormant probes would keep the breakpoints of those that have just gone in place. */
    if (has_removed_probes || !process->attachments->list.count)
        uprobes_detach(uprobes_of(process), &process->attachments->dormant, is_urgent);
}

/* The one that these sites have already, or else the one that was written longest ago. */
static struct unloaded_file *entry_for(const struct process *process, struct range sites)
{
    struct unloaded_file *entries = process->state->unloaded, *oldest = entries;
    int used = 0;
    for (struct unloaded_file *entry = entries; entry < entries + UNLOADED_FILES; entry++) {
        if (entry->first_site == sites.first && entry->site_count == sites.count)
            return entry;
        used += entry->unload != 0;
        if (entry->unload < oldest->unload)
            oldest = entry;
    }
    /* Dormant probes must be gone before their entry is overwritten. */
    if (used >= UNLOADED_FILES / 2)
        uprobes_detach(uprobes_of(process), &process->attachments->dormant, true);
    return oldest;
}

static void mute_sites(const struct process *process, struct range sites)
{
    struct process_state *state = process->state;
    struct unloaded_file unloaded = {(uint16_t)sites.first, (uint16_t)sites.count, state->unload_count + 1};
    __atomic_store(entry_for(process, sites), &unloaded, __ATOMIC_SEQ_CST);
    state->unload_count++;
}

/* A plan lists the probes of each group together. */
static void mute_group(const struct process *process, struct file *file, unsigned group)
{
    const struct file_plan *plan = process_plan(process, file);
    struct range sites = {plan->sites.first};
    for (uint32_t i = 0; i < plan->sites.count; i++) {
        sites.first += plan->plan.probes.items[i].site.group < group;
        sites.count += plan->plan.probes.items[i].site.group == group;
    }
    mute_sites(process, sites);
}

/*
 * They go at once, as the file may be rewritten in place. They are muted too, since closing takes a while: if
 * the file came back and were probed again meanwhile, each hit would count twice.
 */
void attachments_remove_unmapped(const struct process *process, const file_list *mapped)
{
    const struct file *muted = NULL;
    for (size_t i = process->attachments->list.count; i-- > 0;) {
        struct file *file = process->attachments->list.items[i].file;
        if (file_list_has(mapped, file))
            continue;
        bool may_come_back = !file_is_stub(file);
        if (file != muted && may_come_back)
            mute_sites(process, process_plan(process, file)->sites);
        muted = file;
        remove_at(process, i, may_come_back);
    }
}

void attachments_list_files(const struct process *process, unsigned group, bool are_hooked, file_list *files)
{
    vector_for_each(attachment, &process->attachments->list)
        if (attachment->group == group && !file_is_stub(attachment->file) &&
            (are_hooked ? attachment->is_hooked : attachment->links.count > 0))
            vector_push(files, attachment->file);
}

static void make_dormant(const struct process *process, link_list *links)
{
    link_list *dormant = &process->attachments->dormant;
    if (dormant->count > MAX_DORMANT_LINKS)
        uprobes_detach(uprobes_of(process), dormant, true);
    vector_for_each(link, links)
        vector_push(dormant, *link);
    vector_free(links);
}

void attachments_leave_to_hooks(const struct process *process, struct file *file, unsigned group,
                                bool are_lifted)
{
    vector_push(&process->attachments->list,
                (struct attachment){file_retain(file), group, .is_hooked = true});
    for (size_t i = process->attachments->list.count - 1; i-- > 0;) {
        struct attachment *attachment = &process->attachments->list.items[i];
        if (attachment->file != file || attachment->group != group)
            continue;
        mute_group(process, file, group);
        if (are_lifted)
            make_dormant(process, &attachment->links);
        remove_at(process, i, true);
    }
}

void attachments_take_back_from_hooks(const struct process *process, unsigned group)
{
    for (size_t i = process->attachments->list.count; i-- > 0;)
        if (process->attachments->list.items[i].is_hooked &&
            process->attachments->list.items[i].group == group)
            remove_at(process, i, false);
}

void attachments_withdraw(const struct process *process)
{
    vector_for_each(attachment, &process->attachments->list)
        if (!file_is_system_runtime(attachment->file))
            uprobes_detach(uprobes_of(process), &attachment->links, true);
}

void attachments_rebind(struct process *process, pid_t tid,
                        void (*attach_file)(struct process *process, struct file *file))
{
    struct attachments *attachments = process->attachments;
    bool were_bound_to_leader = process->bound_tid == process->pid;
    process->bound_tid = tid;
    process->state->hold.bound_tid = (uint32_t)tid;
    attachments->rebind_count++;
    attachments->ticket = slots_next_ticket(process->services->kernel->slots);
    attachment_list old = attachments->list;
    attachments->list = (attachment_list){0};
    vector_for_each(attachment, &old)
        if (attachment->is_hooked)
            attachments_leave_to_hooks(process, attachment->file, attachment->group, false);
    vector_for_each(attachment, &old)
        attach_file(process, attachment->file);
    process->state->ticket = attachments->ticket;
    vector_for_each(attachment, &old) {
        if (process->settings.is_held)
            uprobes_detach_replaced(uprobes_of(process), &attachment->links, were_bound_to_leader);
        else
            uprobes_detach(uprobes_of(process), &attachment->links, false);
        file_release(attachment->file);
    }
    vector_free(&old);
}

void attachments_mark_incomplete(const struct process *process, uint64_t since)
{
    if (!process->attachments->incomplete_since)
        process->attachments->incomplete_since = since;
}

uint64_t attachments_take_incomplete(const struct process *process)
{
    uint64_t since = process->attachments->incomplete_since;
    process->attachments->incomplete_since = 0;
    return since;
}
