/*
 * The tables by which BPF walks a user stack.
 *
 * User space turns each file's .eh_frame into sorted *rows*, which all processes share; each row points to
 * one of a few thousand distinct *rules*. A process's *layout* lists its executable mappings, and tells for
 * each where its file's rows are.
 *
 * Blocks. A very large file would take seconds to convert, and more rows than there is room for, though
 * stacks pass through little of it. So its code is divided into *blocks*, and its mapping points to a
 * directory with an entry for each, which is empty at first. A stack that reaches an empty block is sent as a
 * copy. User space unwinds that, converts the blocks that it passes through, and fills in their entries, each
 * with one store. An entry never changes again, so no layout is replaced and no cached rule goes stale.
 * The blocks that a running process has in memory are converted before it is traced.
 *
 * Images. An address means something only for as long as the same code is mapped there, and user space hears
 * of an exec or a dlclose some time after it has happened. So each process has an *image*, a number that BPF
 * replaces at that very moment with a larger one that no process has had. A child keeps its parent's. Three
 * things follow from it:
 *
 * - A layout states the image that it describes, and BPF does not use it for any other. Until user space has
 *   caught up, stacks are sent as copies instead, for user space to unwind.
 * - Every stack is sent with its image, and user space keeps the last few memory maps by image. So an address
 *   never takes its name from a library that came earlier or later.
 * - A stack's hash covers the image, so the same addresses in other code are another stack.
 */
#pragma once

#include "abi/types.h"

enum unwind_kind {
    UNWIND_NONE,        /* no unwind information: only a frame pointer may lead on */
    UNWIND_FROM_SP,     /* CFA = sp + cfa_offset */
    UNWIND_FROM_FP,     /* CFA = fp + cfa_offset */
    UNWIND_PLT,         /* x86-64: CFA = sp + 8, and 8 more once (ip & 15) >= cfa_offset */
    UNWIND_SIGNAL,      /* the kernel's signal frame starts at sp */
    UNWIND_OUTERMOST,   /* the entry of a thread or a fiber: the stack is whole */
    UNWIND_UNSUPPORTED, /* user space must finish this stack */
    /* abi/go_stacks.h explains these two. */
    UNWIND_GO_CALL_TO_C,    /* the frame has cfa_offset bytes; its trail is at sp + saved_offset */
    UNWIND_GO_SYSTEM_STACK, /* likewise, or 0 for morestack; the thread's goroutine is at saved_offset */
};

enum unwind_flags {
    UNWIND_FP_SAVED = 1 << 0,       /* the caller's fp is at CFA + saved_offset; else it is unchanged */
    UNWIND_LINK_SAVED = 1 << 1,     /* arm64: the return address is at CFA + saved_offset + 8; else in x30 */
    UNWIND_FP_LOST = 1 << 2,        /* the caller's fp is somewhere that this rule cannot express */
    UNWIND_ON_TRUST = 1 << 3,       /* set by BPF: there is no rule, so it follows the frame pointer */
    UNWIND_SAVED_LOW = 1 << 4,      /* saved_offset counts from CFA - cfa_offset instead */
    UNWIND_SWITCHES_STACK = 1 << 5, /* the CFA may be on another stack, and so below sp */
    UNWIND_INTERRUPTS = 1 << 6,     /* the return address is that of an interrupted instruction */
};

/* For code without a rule. code/frame_checks.h tells how such a step is checked. */
#define UNWIND_FRAME_POINTER_RULE                                                                            \
    ((struct unwind_rule){16, -16, UNWIND_FROM_FP, UNWIND_FP_SAVED | UNWIND_LINK_SAVED})

/* On x86-64 the return address is always at CFA - 8. */
struct unwind_rule {
    __s32 cfa_offset;
    __s16 saved_offset;
    __u8 kind, flags;
};

/* Holds from `address`, counted from its mapping's base, to the next row's. */
struct rule_row {
    __u32 address, rule;
};

/* An entry of a directory, which lies among the rows. The block's rows count from the mapping's base too. */
union row_block {
    struct {
        __u32 first_row, row_count; /* 0 rows: not converted yet */
    };
    __u64 word;
};

enum {
    ROW_BLOCK_BITS = 14, /* a block has 16 KiB of code */
    MAPPING_KIND_BITS = 3,
    MAPPING_KIND_MASK = (1 << MAPPING_KIND_BITS) - 1
};

enum mapping_kind {
    MAPPING_ROWS,
    MAPPING_BLOCKS,        /* its rows are a directory */
    MAPPING_NO_ROWS,       /* not converted yet, or there was no room: user space unwinds a copy */
    MAPPING_OPAQUE,        /* nobody can unwind it */
    MAPPING_FRAME_POINTER, /* no rows, but it may keep one: a JIT with a perf map, or a file without rules */
};

/* One executable mapping of a process. */
struct code_mapping {
    __u64 start, end, base;
    __u32 first_row;
    __u32 row_count_and_kind; /* the count << MAPPING_KIND_BITS | enum mapping_kind */
};

/*
 * A layout is a run of mappings, sorted by address. The entry before the first is its header, whose `start`
 * is the image. A process refers to its layout with one word, so that one store replaces it:
 * version << 32 | first << 12 | count. The version only keeps apart the cached rules of layouts that have had
 * the same place in the array.
 */
enum {
    LAYOUT_COUNT_BITS = 12,
    LAYOUT_MAX_MAPPINGS = (1 << LAYOUT_COUNT_BITS) - 1
};

enum {
    STACK_MAX_DEPTH = 512,
    MAX_RULES = 1 << 15,
    MAX_RULE_ROWS = 1 << 22,
    MAX_CODE_MAPPINGS = 1 << 16
};

_Static_assert(sizeof(struct unwind_rule) == 8, "unwind_rule");
_Static_assert(sizeof(union row_block) == sizeof(struct rule_row), "row_block");
_Static_assert(sizeof(struct code_mapping) == 32, "code_mapping");
