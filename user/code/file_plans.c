#include "code/file_plans.h"

#include "code/files_private.h"
#include "kernel/site_table.h"

static bool take_sites(struct files *files, struct file_plan *plan)
{
    size_t count = plan->plan.probes.count;
    while (!site_table_take(files->kernel->sites, count, &plan->sites))
        if (count > MAX_SITES || !files_make_room(files))
            return false;
    return true;
}

static void install_sites(struct files *files, struct file_plan *plan)
{
    bool is_long_nop_cheap = site_table_favours_long_nop(files->kernel->sites);
    uint32_t site = plan->sites.first;
    vector_for_each(probe, &plan->plan.probes) {
        /* An operand relative to the ip counts from the short nop. */
        bool uses_ip = false;
        for (size_t i = 0; i < SITE_OPERAND_COUNT; i++)
            uses_ip |= probe->site.operands[i].source == OPERAND_REGISTER &&
                       probe->site.operands[i].base == REGISTER_IP;
        /* The kernel refuses a long nop that crosses into the next page. */
        bool fits_page = (probe->file_offset + 1) % COPY_PAGE + LONG_NOP_SIZE < COPY_PAGE;
        if (probe->has_long_nop && !probe->may_be_hooked && fits_page && !uses_ip && is_long_nop_cheap) {
            probe->file_offset++;
            probe->site.flags |= SITE_LONG_NOP;
        }
        plan->groups |= 1ULL << probe->site.group;
        site_table_set(files->kernel->sites, site, &probe->site);
        files->probes[site++] = probe;
    }
}

static struct file_plan *get(struct files *files, struct file *file, const struct probe_request *request)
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
    if (take_sites(files, plan))
        install_sites(files, plan);
    else
        sideband_warn(files->sideband, WARN_HEAP | WARN_STEPS,
                      "%s was not probed, as there is room for %d probes in all; narrow the --step patterns.",
                      binary_path(file->binary), MAX_SITES);
    return plan;
}

const struct file_plan *file_plans_get(struct files *files, struct file *file,
                                       const struct probe_request *request)
{
    return get(files, file, request);
}

const struct hook_plan *file_plans_hooks(struct files *files, struct file *file,
                                         const struct probe_request *request)
{
    struct file_plan *plan = get(files, file, request);
    if (!plan->hooks.is_made)
        hook_plan_init(&plan->hooks, &plan->plan, file->binary);
    return &plan->hooks;
}

const struct probe *file_plans_probe_at(const struct files *files, uint32_t site)
{
    return site < MAX_SITES ? files->probes[site] : NULL;
}

int file_plans_check(const struct files *files, const struct probe_request *request, const file_list *list,
                     const char *hint)
{
    VECTOR(struct binary *) binaries = {0};
    vector_for_each(file, list)
        vector_push(&binaries, (*file)->binary);
    int result = probe_request_check(request, binaries.items, binaries.count);
    vector_free(&binaries);
    if (result < 0 && files->failure)
        return fail(result, "%s", files->failure);
    return result == -ENOENT ? fail(result, "%s\n%s, add --allow-unmatched.", error_message(), hint) : result;
}
