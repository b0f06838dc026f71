/* The lives of processes and threads: their starts, names, execs and exits. */
#pragma once

#include "decode/process.h"

/* `heap_owner` is the parent whose memory a vfork child shares, and otherwise NULL. */
void tasks_on_start(struct decoded_process *process, const struct task_record *record,
                    const struct decoded_process *heap_owner);
void tasks_on_name(const struct decoded_process *process, const struct task_record *record);
void tasks_on_exec(struct decoded_process *process, const struct task_record *record);
void tasks_on_exit(const struct decoded_process *process, const struct task_record *record);
void tasks_on_detached(struct decoded_process *process);
void tasks_on_heap_mode(struct decoded_process *process, const heap_description *heap);
