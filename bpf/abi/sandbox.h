/*
 * What restricts the system calls of one thread. User space puts the thread's id in the map sandbox_thread
 * and runs a task iterator. That writes one struct sandbox if it meets the thread, and leaves copies of its
 * seccomp filters in the map sandbox_filters, as an iterator's own output is limited to 32 KiB for a task.
 *
 * ptrace can read filters too, but only from a stopped thread, and not for a caller that has one itself.
 */
#pragma once

#include "abi/types.h"

enum {
    FILTER_MAX_LENGTH = 4096, /* the kernel's BPF_MAXINSNS */
    /* Its MAX_INSNS_PER_PATH, which limits all of a thread's filters together and counts 4 more for each. */
    FILTERS_MAX_WORDS = 32768
};

struct sandbox {
    __u64 thread_flags, reader_flags; /* the kernel's TIF_ bits, of the thread and of the iterator's reader */
    __u32 seccomp_mode;
    __u8 is_exiting, has_user_dispatch;
    __u8 are_filters_whole;
    __u8 padding;
};

struct sandbox_filters {
    __u32 word_count;
    __u32 is_whole;
    /*
     * For each filter, a word with its length, and then a word for each classic BPF instruction. The spare
     * room shows the verifier that the longest filter fits at any offset.
     */
    __u64 words[FILTERS_MAX_WORDS + FILTER_MAX_LENGTH];
};
