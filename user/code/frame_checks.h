/*
 * Decides how far to believe a step that was taken by the frame pointer. Private to this folder.
 *
 * Where code has no unwind rule, BPF follows the frame pointer on trust, as it cannot read instructions. So
 * each such frame of a new stack is checked here, and the stack is cut after the first that fails. The
 * unwinder of copies asks before each step instead, and the hooks are taught only steps that have passed.
 */
#pragma once

#include "base/table.h"
#include "code/address_space.h"

enum caller_verdict {
    CALLER_IS_SURE,
    CALLER_MAY_BE_SKIPPED, /* the next frame may be the caller's caller, so the stack must say that */
    CALLER_IS_UNKNOWN
};

struct frame_checks {
    struct address_space *address_space;
    struct sideband *sideband;
    struct table states; /* enum frame_state, by a hash of the address and of what code is there */
    bool has_advised;
};

struct frame_checks frame_checks_of(struct address_space *address_space, struct sideband *sideband);
void frame_checks_deinit(struct frame_checks *checks);

/* For a frame without a rule. One that `is_interrupted` may be at any instruction, and not only at a call. */
enum caller_verdict frame_checks_judge_unruled(struct frame_checks *checks, const struct mapping *mapping,
                                               uint64_t address, bool is_interrupted);
/* For any frame. Both warn if a runtime's option would give the stack more frames or names. */
enum caller_verdict frame_checks_judge(struct frame_checks *checks, const struct mapping *mapping,
                                       uint64_t address, bool is_interrupted);
