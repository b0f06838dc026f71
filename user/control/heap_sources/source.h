/*
 * One way to catch a process's allocator calls. Each is a file in this folder that ends with
 * REGISTER(heap_sources, ...), and a value of enum heap_mechanism. A process has one source at a time.
 */
#pragma once

#include "base/registry.h"
#include "code/files.h"
#include "control/process.h"

/* Each is NAME=VALUE, and belongs to the list. */
typedef VECTOR(char *) environment_list;

struct heap_source {
    enum heap_mechanism mechanism;
    int cost;         /* only compared: of those that can serve a process, the cheapest is used */
    unsigned group;   /* of its probes, which are attached only while it is the process's source */
    bool is_governed; /* it follows the precision that the budget leaves; otherwise it is on or off */
    enum heap_mode modes[PRECISION_EXACT + 1]; /* what the trace calls it, at each precision */

    /* `groups` are those that the process's files have probes of. It warns if the user should know why not.
     */
    bool (*can_serve)(const struct process *process, uint64_t groups);

    /* The rest may be NULL. This warns of what the source will miss in a process that has these files. */
    void (*check_files)(const struct process *process, const file_list *files);
    /* These two are only for a command whose options name the mechanism. The second comes while it waits. */
    int (*set_environment)(const struct heap_options *options, environment_list *environment);
    void (*after_exec)(const struct process *process);
};

DECLARE_REGISTRY(struct heap_source, heap_sources);
