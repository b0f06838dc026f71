/*
 * The allocator's own functions. Uprobes on them need nothing of the program, but every call traps; so the
 * folder hooks/ may then put hooks in their place.
 */
#include "control/heap_sources/source.h"
#include "kernel/features.h"

static bool can_serve(const struct process *process, uint64_t groups)
{
    (void)groups; /* the allocator's file may be still to come */
    if (process->settings.heap_precision == PRECISION_NONE)
        return false;
    if (features_check_return_probes() == 0)
        return true;
    /* While it is loading, a file with another source may yet come. */
    if (process->stage == STAGE_RUNNING)
        sideband_warn(process->services->sideband, WARN_HEAP, "The heap of %s was not traced: %s.",
                      process->name, error_message());
    return false;
}

static const struct heap_source allocator = {
    .mechanism = MECHANISM_ALLOCATOR,
    .cost = 100,
    .group = GROUP_HEAP,
    .is_governed = true,
    .modes = {[PRECISION_SAMPLED] = HEAP_SAMPLED, [PRECISION_EXACT] = HEAP_EXACT},
    .can_serve = can_serve,
};
REGISTER(heap_sources, allocator);
