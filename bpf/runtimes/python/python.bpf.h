/* What the BPF files of this folder share. */
#pragma once

#include "runtime.bpf.h"

#include "runtimes/python/frames.h"

struct python_memory {
    __u8 bytes[PYTHON_LOAD_ROOM];
};

PYTHON_INLINE const __u8 *python_load(struct python_memory *memory, __u64 address, __u8 size)
{
    return bpf_probe_read_user(memory->bytes, size, (void *)address) == 0 ? memory->bytes : 0;
}

/* It lies in the room that the unwinder leaves for an interpreter. */
struct python_walk {
    struct python_layout layout;
    struct python_search search;
    struct python_frame frame;
    struct python_memory memory;
};

_Static_assert(sizeof(struct python_walk) <= INTERPRETER_ROOM, "python_walk");

static __always_inline struct python_walk *python_of(struct walk *walk)
{
    return (struct python_walk *)walk->interpreter_room;
}

/* NULL if the process has no CPython that we know. */
static __always_inline const struct python_layout *python_layout_of(__u32 slot)
{
    const struct process_state *process = array_at(&processes, slot);
    if (!process)
        return 0;
    const struct python_layout *layout = (const void *)&process->inherited.runtimes[BPF_RUNTIME_python];
    return layout->minor ? layout : 0;
}

/*
 * As the loop of 3.11 and 3.12 starts, it links a _PyCFrame on its own stack to the thread state before it
 * has filled that in. A task that is stopped just there leads to whatever frame an earlier call has left
 * behind.
 */
static __always_inline bool python_is_entering_loop(struct python_walk *python, __u64 thread,
                                                    const struct user_registers *regs)
{
    const __u64 prologue_size = 256, native_frame_size = 320;
    __u64 ip = 0, sp = 0;
    if (python->layout.minor != 11 && python->layout.minor != 12)
        return false;
    bpf_probe_read_kernel(&ip, sizeof(ip), &REGS_IP(regs));
    if (ip - python->layout.loop >= prologue_size)
        return false;
    bpf_probe_read_kernel(&sp, sizeof(sp), &regs->sp);
    return python_word(&python->memory, thread + python->layout.thread_frame) - sp < native_frame_size;
}

int python_step(struct walk *walk);

static long take_steps(__u32 round, struct walk **walk)
{
    return is_true(python_step(*walk));
}

/* Adds the frame at the python_walk's `search.frame`, if there is one, and all its callers. */
static __always_inline void python_add_frames(struct walk *walk)
{
    struct python_walk *python = python_of(walk);
    if (!python->search.frame)
        return;
    walk->stack.interpreter = python->layout.loop;
    struct walk *argument = walk;
    /* Each frame may have a shim. */
    bpf_loop(2 * INTERPRETED_MAX_DEPTH + 1, take_steps, &argument, 0);
    if (python->search.frame)
        walk->status = walk->status == WALK_WHOLE ? WALK_SHORT : walk->status;
    walk->stack.lacks_interpreted = python->search.frame != 0;
}
