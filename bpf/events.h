/*
 * The one contract between the BPF programs and user space: what to do at a probe, how to unwind,
 * the state of a process, and the records in the rings. Fixed-width fields and explicit padding only.
 */
#pragma once

#ifndef __bpf__
#include <linux/types.h>
#endif

/* Probe sites */

/* Registers go by their DWARF numbers. */
#if defined(__TARGET_ARCH_arm64) || defined(__aarch64__)
enum {
    REGISTER_RESULT = 0,
    REGISTER_FP = 29,
    REGISTER_LINK = 30,
    REGISTER_SP = 31,
    REGISTER_IP = 32,
    REGISTER_COUNT = 33
};
#else
enum {
    REGISTER_RESULT = 0,
    REGISTER_FP = 6,
    REGISTER_SP = 7,
    REGISTER_IP = 16,
    REGISTER_COUNT = 17
};
#endif

enum operand_source {
    OPERAND_NONE,
    OPERAND_CONSTANT,
    OPERAND_REGISTER
};
enum {
    OPERAND_MAX_LOADS = 3
};

/*
 * A value read at a probe: start from `base + index * scale`, or 0 for a constant; `load_count` times,
 * add an offset and load from there; cut the result to `size` bytes; add `addend`.
 * REGISTER_IP is the probe's own address.
 */
struct operand {
    __u8 source, base, index, scale; /* scale 0: no index */
    __u8 load_count;
    __u8 size; /* 1, 2, 4, or 0 for all 8 */
    __u8 is_signed;
    __u8 is_string; /* the value points to text, which is sent too; the first two operands only */
    __s32 load_offsets[OPERAND_MAX_LOADS];
    __u32 padding;
    __s64 addend;
};

enum probe_action {
    ACTION_ALLOC = 1,     /* ALLOC_* operands; the result is read when the call returns */
    ACTION_ALLOC_RETURN,  /* a return instruction of an ACTION_ALLOC function that has no return probe */
    ACTION_FREE,          /* the pointer */
    ACTION_SAMPLED_ALLOC, /* otel_memory:alloc: pointer, size, weight */
    ACTION_SAMPLED_FREE,  /* otel_memory:free: pointer */
    ACTION_MMAP,          /* these four take the C function's arguments, and a return probe */
    ACTION_MUNMAP,
    ACTION_MREMAP,
    ACTION_BRK,
    ACTION_REPORT, /* sends the operands; user space knows what they mean */
    ACTION_LOADER, /* _dl_debug_state: the value of r_debug.r_state, or none */
    ACTION_CATCH,  /* an exception or a panic has been caught, so deeper frames are gone */
    ACTION_EXIT,   /* _exit: the last chance to read the memory fields */
};

/* Only the size is required. It is multiplied by the count. */
enum {
    ALLOC_SIZE,
    ALLOC_COUNT,
    ALLOC_OLD_POINTER,
    ALLOC_OUT_POINTER
};

enum site_flags {
    SITE_RETURN_PROBE = 1 << 0, /* only where nothing can unwind through the function */
    SITE_LEAF = 1 << 1,         /* it calls no other probed function, so an unsampled call needs no return */
    SITE_STEPPED = 1 << 2,      /* the kernel single-steps this instruction, which costs more */
    SITE_IN_PLACE = 1 << 3,     /* like xallocx: resizes ALLOC_OLD_POINTER and returns the size it now has */
    SITE_ENTRY = 1 << 4,        /* ACTION_REPORT: the return address is still where the call left it */
};

enum {
    SITE_OPERAND_COUNT = 6
};

struct probe_site {
    __u16 action, flags;
    __u32 group;
    struct operand operands[SITE_OPERAND_COUNT];
    struct operand skip_if; /* ACTION_REPORT: a hit is ignored when this is not 0 */
};

/* Unwind rules */

enum unwind_kind {
    UNWIND_NONE,        /* no unwind information: the stack stays short */
    UNWIND_FROM_SP,     /* CFA = sp + cfa_offset */
    UNWIND_FROM_FP,     /* CFA = fp + cfa_offset */
    UNWIND_PLT,         /* x86-64: CFA = sp + 8, and 8 more once (ip & 15) >= cfa_offset */
    UNWIND_SIGNAL,      /* the kernel's signal frame starts at sp */
    UNWIND_OUTERMOST,   /* the entry of a thread or a fiber: the stack is whole */
    UNWIND_UNSUPPORTED, /* user space must finish this stack */
};

enum unwind_flags {
    UNWIND_FP_SAVED = 1 << 0,   /* the caller's fp is at CFA + saved_offset; else it is unchanged */
    UNWIND_LINK_SAVED = 1 << 1, /* arm64: the return address is at CFA + saved_offset + 8; else in x30 */
    UNWIND_FP_LOST = 1 << 2,    /* the caller's fp is somewhere that this rule cannot express */
};

/* On x86-64 the return address is always at CFA - 8. */
struct unwind_rule {
    __s32 cfa_offset;
    __s16 saved_offset;
    __u8 kind, flags;
};

enum {
    STACK_MAX_DEPTH = 512
};

_Static_assert(sizeof(struct operand) == 32, "operand");
_Static_assert(sizeof(struct probe_site) == 232, "probe_site");
_Static_assert(sizeof(struct unwind_rule) == 8, "unwind_rule");
