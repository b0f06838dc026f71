/*
 * Writes the patched bytes, and takes them out again. The process itself holds the list of them, so whoever
 * has claimed its stub can do the latter. Any subset of the patches is a correct program.
 */
#pragma once

#include "control/hooks/stub_file.h"

enum {
    BREAKPOINT = 0xcc
};

struct patch {
    struct hook_patch bytes;
    /* The start of the instruction, and its first byte as it must be for the patch to be reached. */
    uint64_t instruction;
    uint8_t first_byte;
    uint8_t group; /* of the probes whose place it takes */
};

typedef VECTOR(struct patch) patch_list;

/* In the list's order. Their landings must be in place. */
int patches_apply(const struct stub *stub, const patch_list *patches);
/* False if one has gone, or is hidden by somebody's breakpoint. */
bool patches_are_intact(const struct stub *stub, const patch_list *patches);
bool patches_have_group(const patch_list *patches, unsigned group);
/* Out of the process, and out of the list. */
void patches_remove_group(const struct stub *stub, patch_list *patches, unsigned group);
/* Takes out all that are listed in the process, and returns how many were still there. */
int patches_remove(const struct stub *stub);
