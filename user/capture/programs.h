/* The loaded BPF programs, and their maps as our own memory. */
#pragma once

#include "capture/capture.h"
#include "capture/features.h"
#include "capture/hooks.h"
#include "hold/holder.h"

struct uprobe_programs {
    enum uprobe_style style;
    int on_instruction, on_return; /* with session links, the second handles both ends of a call */
};

struct programs {
    struct heapstep_bpf *skeleton, *classic_skeleton;
    struct uprobe_programs uprobes;
    int ring_fds[RING_COUNT];
    struct control *control;
    struct process_state *processes;
    struct probe_site *sites;
    struct unwind_rule *rules;
    struct rule_row *rule_rows;
    struct code_mapping *code_mappings;
    int64_t *sampled_filter;
    struct breakpoint *breakpoints; /* by site; shared with the holders, not with BPF */
    struct hooks hooks;
};

/* Checks the kernel and our privileges. */
struct programs *programs_create(void);
/* Loads them, and attaches the hooks. They do nothing until a process is adopted. */
int programs_load(struct programs *programs, const struct capture_options *options);
void programs_destroy(struct programs *programs);

/* Loads them on first use, unless they are the usual ones. */
int programs_for_classic_uprobes(struct programs *programs, struct uprobe_programs *classic);

/* All but the offset of the clock. */
struct holder_maps programs_holder_maps(const struct programs *programs);

uint32_t programs_next_id(struct programs *programs);
int programs_take_slot(struct programs *programs);
/* Clears the slot, and forgets its sampled blocks. */
void programs_return_slot(struct programs *programs, uint32_t slot);
/*
 * Starts or stops tracing the threads of a process; each yields a record. Walking just its own threads is
 * quick, but ends early if one exits meanwhile. A thorough walk visits all of the machine's.
 */
int programs_adopt(struct programs *programs, pid_t pid, uint32_t slot, bool is_thorough);
int programs_release(struct programs *programs, uint32_t slot);
