/*
 * Sorts out which of a process's allocator records count, once hooks may be among their sources.
 *
 * Hooks report more than they should, since it is cheaper to drop it here. A call that is part of another is
 * told by its stack. A free that passes through two hooked functions comes twice. While hooks take over from
 * uprobes, each call comes from both. And hooks that sample report some frees of blocks that were never seen.
 */
#pragma once

#include "decode/process.h"

struct hook_calls *hook_calls_create(void);
void hook_calls_destroy(struct hook_calls *calls);

/* A RECORD_ALLOC, RECORD_FREE, RECORD_RELEASE or RECORD_HOOK. */
void hook_calls_on_record(const struct decoded_process *process, const struct record *record);
void hook_calls_on_heap_mode(const struct decoded_process *process, const heap_description *heap);
void hook_calls_on_fork(struct decoded_process *child, const struct decoded_process *parent,
                        bool shares_memory);
void hook_calls_on_exec(struct decoded_process *process);
/* Appends the blocks that have been reported and not freed. */
void hook_calls_list_blocks(const struct decoded_process *process, block_keys *blocks);
