/*
 * A file's symbol tables, merged and sorted. Private to symbols.c.
 *
 * A large C++ library has hundreds of megabytes of names, of which a recording needs a few thousand. So where
 * a string table is large, its C++ names stay in the file. The index holds a hash of each, and its place.
 */
#pragma once

#include "base/table.h"
#include "binary/private.h"

struct symbol_entry {
    uint64_t address, size, name_hash;
    uint32_t name_offset;
    uint16_t name_length;
    uint8_t source; /* which of the index's */
    bool is_function : 1, is_exported : 1, is_ifunc : 1, is_local : 1, is_weak : 1, is_old_version : 1;
    bool is_reserved : 1; /* its name starts with an underscore, and is not mangled */
    bool is_held : 1;     /* its name is among the held ones, and not in the source */
};

/* The string table of a symbol table. */
struct name_source {
    struct elf_file *file; /* a handle of our own, if some names have stayed there */
    uint64_t offset, size;
};

struct symbol_index {
    VECTOR(struct symbol_entry) entries; /* by address; of aliases, the best name first */
    VECTOR(struct name_source) sources;
    VECTOR(char) held_names;
    struct table imports; /* by the hash of the name; the values are unused */
    uint64_t name_bytes;
};

void symbol_index_init(struct symbol_index *index, struct binary *binary);
void symbol_index_deinit(struct symbol_index *index);

uint64_t symbol_name_hash(const char *name, size_t length);
/* Lower is better: what a lookup by name should find. */
unsigned symbol_binding_rank(const struct symbol_entry *entry);
/* For a name that is not held. The caller frees it. */
char *symbol_index_read_name(const struct symbol_index *index, const struct symbol_entry *entry);

/* The name lasts only for the call. */
typedef void name_visitor(void *context, size_t position, const char *name);
/* Goes through the names that are not held, in one pass over the file. */
void symbol_index_read_names(const struct symbol_index *index, name_visitor *visit, void *context);
