/* Call frame information: which code it covers, and libdw's reading of it. */
#pragma once

#include <elfutils/libdw.h>

#include "base/table.h"
#include "binary/intervals.h"
#include "binary/private.h"

enum cfi_source {
    CFI_EH_FRAME, /* preferred */
    CFI_DEBUG_FRAME,
    CFI_SOURCE_COUNT
};

struct cfi_table {
    Dwarf_CFI *handle;
    intervals functions; /* each with the offset of its entry */
    Elf_Data *data;
    struct table commons; /* the entries that functions share (CIEs), by their offsets */
};

/* What a function's entry says, apart from where the function is. */
struct cfi_program {
    size_t size;
    uint64_t hash; /* equal for functions whose rules are the same at each distance from their starts */
};

const struct cfi_table *cfi_table(struct binary *binary, enum cfi_source source);
struct cfi_program cfi_program_of(struct binary *binary, enum cfi_source source,
                                  const struct interval *function);
/* The range of the entry that covers the address: a function, or a part of one. */
const struct interval *cfi_function_at(struct binary *binary, uint64_t address);
/* The size of that entry's instructions, which is the work of each look-up in it; or 0. */
size_t cfi_size_at(struct binary *binary, uint64_t address);
/* The address of the table of its calls and their handlers (the LSDA); or 0. */
uint64_t cfi_exception_table(struct binary *binary, uint64_t function_start);
/* NULL if there is none. The caller frees it. */
Dwarf_Frame *cfi_frame_at(struct binary *binary, uint64_t address);
/* Whether the CFA is a register plus an offset. */
bool cfi_frame_base(Dwarf_Frame *frame, unsigned *number, int64_t *offset);
/* Whether the stack pointer is known to differ from what it was at the function's entry. */
bool cfi_is_inside_frame(struct binary *binary, uint64_t address);
/* Takes over what another handle of the file has read, which is then fit only to be closed. */
void cfi_adopt(struct binary *binary, struct binary *other);
/* Frees what libdw keeps of each entry that it has read. */
void cfi_release_cache(struct binary *binary);
