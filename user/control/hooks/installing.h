/* Puts hooks into the allocator functions of a process, or into its markers, that have uprobes now. */
#pragma once

#include "control/hooks/patches.h"
#include "control/hooks/steering.h"

/* What a process has of them. */
struct installation {
    struct stub stub;
    patch_list patches;
    struct steering steering;
    file_list files;      /* those that the latest try has hooked, with a reference to each */
    uint64_t patched_at;  /* when the latest patch had been written */
    uint64_t drafting_ns; /* how long the latest try took to check the process and draw up its hooks */
    unsigned group;       /* of `files` */
};

void installation_deinit(struct installation *installation);

enum installing_result {
    INSTALLING_DONE,
    INSTALLING_NOTHING_TO_DO,
    INSTALLING_NEEDS_THREAD
};

/*
 * `tid` is a thread that is offering itself, or 0. Returns one of the above; or fails with a clause that says
 * why, and then no patch has been added. -EAGAIN if another try may work.
 */
int installing_try(struct installation *installation, struct process *process, unsigned group, pid_t tid);
/*
 * The same for the hooks of an interpreter, which always need a thread. `prepare` is called once the stub is
 * mapped, and before the thread runs its errand.
 */
int installing_try_errand(struct installation *installation, struct process *process, pid_t tid,
                          void (*prepare)(void *context, const struct stub *stub, struct process *process),
                          void *context);
/* Sets the terms on which a thread offers itself, given how long it may have to wait for its hooks. */
void installing_prepare_offer(const struct process *process, uint64_t drafting_ns);
/* A child is born with its parent's hooks, which report nothing until the second of these. */
void installing_inherit(struct installation *installation, const struct process *child,
                        const struct installation *parents, const struct process *parent);
int installing_claim_inherited(struct installation *installation, const struct process *process,
                               uint64_t base);
/* The kernel does not place a uprobe on an instruction that another heapstep has patched, nor say so. */
void installing_warn_of_hidden_probes(const struct process *process);
/* Forgets the patches in files that have been unloaded, and checks the rest. */
bool installing_is_intact(struct installation *installation, const struct process *process);
