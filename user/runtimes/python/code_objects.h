/* What a code object says of one of its instructions. Its bytes come from the target, and may be anything. */
#pragma once

#include <sys/types.h>

#include "binary/source.h"
#include "runtimes/python/abi.h"

struct python_bytes {
    const uint8_t *start;
    size_t size;
};

/* 0 if the table gives the instruction no line, or ends before it. */
uint32_t python_line_of(unsigned minor, struct python_bytes table, int64_t first_line, uint32_t instruction);
/* As UTF-8, and ending in "..." if `object` holds only its start. NULL if it is no string. The caller frees
 * it. */
char *python_text_of(const struct python_layout *layout, struct python_bytes object);
/* As interpreter_type.name(). */
bool python_name_frame(const struct python_layout *layout, const struct python_code_record *code,
                       uint32_t instruction, pid_t pid, struct source_frame *frame);
