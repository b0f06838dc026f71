/* What the parts of a blueprint are drawn with. */
#pragma once

#include "control/hooks/blueprint.h"

struct span {
    uint64_t start, end;
};

static inline bool spans_overlap(struct span left, struct span right)
{
    return left.start < right.end && right.start < left.end;
}

struct drafting {
    struct blueprint *blueprint;
    const struct process *process;
    const struct stub *stub;
    const struct free_space *space;
    struct landing_links links;
    struct pad pads[MAX_DOMAINS];
    VECTOR(struct span) jumps; /* the program's own bytes that the patches and pads chosen so far depend on */
    bool has_met_brk;
};

const struct hook_plan *drafting_plan(const struct drafting *drafting, struct file *file);
/* Whether a landing may be on that page. */
bool drafting_may_use(struct drafting *drafting, uint64_t address);
/* Adds the code to the blueprint, if its place is free. */
bool drafting_place(struct drafting *drafting, uint64_t address, struct machine_code code);
/* Fails, and says why the last landing could not be placed. */
int drafting_fail(const struct drafting *drafting, const char *name, struct file *file);

/* Each of these is in the file of its name. The first needs the pads. */
int function_patches_draft(struct drafting *drafting, const file_list *files);
int marker_patches_draft(struct drafting *drafting, const file_list *files);
