/* The tables by which BPF walks stacks: rules, rows and layouts. abi/unwind.h explains them, and images. */
#pragma once

#include "base/ranges.h"
#include "kernel/kernel.h"

struct unwind_tables *unwind_tables_create(const struct programs *programs);
void unwind_tables_destroy(struct unwind_tables *tables);

/* False if there is no run of that many free rows. */
bool unwind_tables_take_rows(struct unwind_tables *tables, size_t count, struct range *rows);
void unwind_tables_give_back_rows(struct unwind_tables *tables, struct range *rows);
size_t unwind_tables_rows_taken(const struct unwind_tables *tables);
void unwind_tables_set_row(struct unwind_tables *tables, uint32_t index, uint32_t address,
                           struct unwind_rule rule);

/* The row at that index is an entry of a directory. `rows` are set already, or are none. */
void unwind_tables_set_block(struct unwind_tables *tables, uint32_t index, struct range rows);
struct range unwind_tables_block(const struct unwind_tables *tables, uint32_t index);

/* As BPF would find it, among one row or more. */
struct unwind_rule unwind_tables_find_rule(const struct unwind_tables *tables, struct range rows,
                                           uint64_t offset);

/* The image that the process in this slot has now. */
uint64_t unwind_tables_image(const struct unwind_tables *tables, uint32_t slot);
/* Gives the process a new image and returns it; or returns 0, if BPF has already replaced `current`. */
uint64_t unwind_tables_replace_image(struct unwind_tables *tables, uint32_t slot, uint64_t current);

/* Replaces the process's layout with one for `image`. Returns false, and keeps the old, if there is no room.
 */
bool unwind_tables_publish(struct unwind_tables *tables, uint32_t slot, uint64_t image,
                           const struct code_mapping *mappings, size_t count);
/* The process has gone. */
void unwind_tables_retire(struct unwind_tables *tables, uint32_t slot);
/* Frees the layouts that no BPF program can still be reading. */
void unwind_tables_tidy(struct unwind_tables *tables);
