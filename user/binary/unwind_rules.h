/* Turns call frame information into the rows that the BPF unwinder searches. */
#pragma once

#include "abi/unwind.h"
#include "base/vector.h"
#include "binary/binary.h"

/* Holds from `address` to the next row's. */
struct unwind_row {
    uint64_t address;
    struct unwind_rule rule;
};

typedef VECTOR(struct unwind_row) unwind_rows;

/* Sorted, with equal neighbours merged and UNWIND_NONE in each hole and at the end. */
int unwind_rules_convert(struct binary *binary, unwind_rows *rows);
/* The same for [start, end) alone. The first row is at `start`. */
void unwind_rules_convert_part(struct binary *binary, uint64_t start, uint64_t end, unwind_rows *rows);
/* Reads the tables that converting any part needs, which for a large file takes some tenths of a second. */
void unwind_rules_prepare(struct binary *binary);
/* Takes those over from another handle of the file, which it closes. */
void unwind_rules_adopt(struct binary *binary, struct binary *prepared);
/* From the first of the file's code to the last. False if it has none. */
bool unwind_rules_code_range(const struct binary *binary, uint64_t *start, uint64_t *end);
/* The size of the call frame information, which predicts how long converting takes. */
size_t unwind_rules_source_size(struct binary *binary);
