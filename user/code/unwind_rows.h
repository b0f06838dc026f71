/* Converts a file's .eh_frame into the rows by which BPF unwinds: whole, or a block at a time if it is large.
 */
#pragma once

#include "abi/unwind.h"
#include "code/files.h"

/* Gives BPF the file's rows, or its empty directory: now if `can_wait`, or else in time. */
void unwind_rows_convert(struct files *files, struct file *file, bool can_wait);
/*
 * Starts on the largest of these on other threads, and sorts the list to find them. The programs need not be
 * loaded until unwind_rows_await().
 */
void unwind_rows_convert_ahead(struct files *files, file_list *list);
void unwind_rows_await(struct files *files);
/* Takes in the conversions that have finished. Returns whether any rows are new since the last call. */
bool unwind_rows_collect(struct files *files);

/* A stack has passed through this address of the file, so BPF is to have its rule from now on. */
void unwind_rows_need(struct files *files, struct file *file, uint64_t address);
/*
 * For a file that a running process has mapped at [start, end): converts the blocks whose pages it has in
 * memory. Those hold the code that it has run lately, so its first stacks need no copies, of which a burst
 * would overflow their ring.
 */
void unwind_rows_need_resident(struct files *files, struct file *file, pid_t tid, uint64_t start,
                               uint64_t end, uint64_t bias);
/* The rule by which BPF leaves a frame at this address of the file. False if that is not known yet. */
bool unwind_rows_find_rule(struct files *files, struct file *file, uint64_t address,
                           struct unwind_rule *rule);

/* How BPF is to unwind the file's code in [start, end), where it is mapped with this bias. */
struct code_mapping unwind_rows_mapping(const struct file *file, uint64_t start, uint64_t end, uint64_t bias);
