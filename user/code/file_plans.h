/* What to probe in each file. A plan is made once for each request, and its sites are then in BPF's table. */
#pragma once

#include "base/ranges.h"
#include "code/files.h"
#include "probes/hook_plan.h"

struct file_plan {
    const struct probe_request *request;
    struct probe_plan plan;
    struct range sites;     /* one for each probe; empty if there was no room */
    uint64_t groups;        /* a bit for each that has probes */
    struct hook_plan hooks; /* empty until file_plans_hooks() is called */
};

/* It lives as long as the file is open. */
const struct file_plan *file_plans_get(struct files *files, struct file *file,
                                       const struct probe_request *request);
const struct hook_plan *file_plans_hooks(struct files *files, struct file *file,
                                         const struct probe_request *request);
/* NULL for a site that is not in use. */
const struct probe *file_plans_probe_at(const struct files *files, uint32_t site);
/* Fails if part of the request matches nothing in the list. `hint` tells when --allow-unmatched would help.
 */
int file_plans_check(const struct files *files, const struct probe_request *request, const file_list *list,
                     const char *hint);
