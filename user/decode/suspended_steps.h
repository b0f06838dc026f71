/*
 * The steps of one process that are open, but that no thread works for just now. Private to this folder.
 *
 * A step that is suspended leaves its context, and takes along the steps that are open inside it. It is kept
 * under a key until some thread resumes it, and then nests in whatever context that thread runs.
 */
#pragma once

#include "decode/stack_match.h"

struct suspended_steps {
    struct table by_key;
};

void suspended_steps_init(struct suspended_steps *suspended);
void suspended_steps_deinit(struct suspended_steps *suspended);

static inline size_t suspended_steps_count(const struct suspended_steps *suspended)
{
    return suspended->by_key.count;
}

static inline bool suspended_steps_have(const struct suspended_steps *suspended, uint64_t key)
{
    return table_find(&suspended->by_key, key) != NULL;
}

/* Takes the context's steps from `index` on, and returns their number. The key must be free. */
size_t suspended_steps_add(const struct decoded_process *process, struct suspended_steps *suspended,
                           uint64_t key, struct context *context, size_t index, const struct record *record);
/* Puts those of the key on top of the context, at this place on its stack, and returns their number. */
size_t suspended_steps_resume(const struct decoded_process *process, struct suspended_steps *suspended,
                              uint64_t key, struct context *context, const struct place *place,
                              const struct record *record);

/* Ends those of the key, if there are any. */
void suspended_steps_end(const struct decoded_process *process, struct suspended_steps *suspended,
                         uint64_t key, uint64_t time, enum step_ending ending);
/* Cuts all of these groups, and any that they have taken along, as nothing could resume those. */
void suspended_steps_cut(const struct decoded_process *process, struct suspended_steps *suspended,
                         uint64_t time, uint64_t groups);
