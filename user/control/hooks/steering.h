/* Tells the hooks inside one process how to trace it: exactly or by samples, by traps or through rings. */
#pragma once

#include "code/hooked_code.h"
#include "control/hooks/hook_rings.h"
#include "control/hooks/stub_file.h"
#include "control/process.h"

struct steering {
    const struct process *process;
    const struct stub *stub;
    uint64_t token, interval;
    uint64_t stack_top;
    bool has_c_library;
    bool needs_hand_over;
    /* The rest is for rings. */
    uint64_t hits_at_start;
    bool has_tried_rings, shares_rules; /* the second: with its parent, whose files may come to differ */
    struct hook_pool *pool;
    uint64_t missed_rules, next_lesson, lesson_gap;
};

/* The hooks report from now on. `stack_top` and `has_c_library` must be set. */
int steering_start(struct steering *steering, const struct process *process, const struct stub *stub);
/* Makes them report every free, until the next hand-over. */
int steering_report_all_frees(struct steering *steering);
/* Call it at each turn. It follows the process's settings and its code, and starts rings once they pay. */
int steering_update(struct steering *steering, struct hook_rings *rings);
void steering_stop_rings(struct steering *steering);
void steering_on_libraries(struct steering *steering);
int steering_hand_over(struct steering *steering, const block_keys *blocks);
