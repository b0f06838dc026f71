/* The layout of Rust types, from a file's DWARF. Types go by their full path, as in `kime_cpu::plan::Step`.
 */
#pragma once

#include "binary/binary.h"

enum {
    RUST_MAX_VARIANTS = 64
};

struct rust_enum {
    uint32_t tag_offset, tag_size;
    unsigned count;
    struct {
        uint64_t tag;
        char name[48];
    } variants[RUST_MAX_VARIANTS];
};

struct debug_info;

/* False too if the enum hides its tag in a field of one of its variants. */
bool rust_find_enum(struct debug_info *info, const char *type, struct rust_enum *layout);
/* `field` may go through inner structs, as in `arena.len`. */
bool rust_find_offset(struct debug_info *info, const char *type, const char *field, uint32_t *offset);
