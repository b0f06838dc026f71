/*
 * The pass behind dwarf_functions.h. An entry may refer to one in a later unit, as after link-time
 * optimisation or dwz, so the pass only keeps the entries that may matter, and they are put together at its
 * end.
 */
#pragma once

#include "base/table.h"
#include "binary/dwarf_words.h"

enum {
    MAX_ORIGINS = 16 /* from an instance of a function to its declaration */
};

struct kept_entry {
    struct dwarf_entry entry; /* but `low_pc` is an address, or 0; and `type` is the type's name */
    dwarf_place parent;
    bool is_selected, is_rust;
};

struct inlined_call {
    dwarf_place origin;
    dwarf_place host; /* the function whose code holds it */
    dwarf_place host_origin;
    uint32_t line, column;
    uint64_t address; /* in the host; or 0 */
    size_t previous;  /* 1 + the index of the last call with this origin; or 0 */
};

struct dwarf_search {
    struct table entries; /* by place */
    VECTOR(struct inlined_call) calls;
    VECTOR(struct dwarf_unit) split_units;
    struct table texts; /* by place: each string that those refer to */
};

/* Free it whether or not this fails. */
int dwarf_search_run(struct dwarf_search *search, struct binary *binary, const struct elf_file *file,
                     const struct dwarf_query *query);
void dwarf_search_free(struct dwarf_search *search);
/* "" if there is none. */
const char *dwarf_search_text(const struct dwarf_search *search, dwarf_place place);
/* Reads the strings whose places are in `texts` with NULL. */
void dwarf_search_read_texts(struct dwarf_search *search, struct dwarf_stream *stream);
/* The entry with all that it inherits from its origins, and the place and parent of the last of them. */
struct kept_entry dwarf_search_resolve(const struct dwarf_search *search, dwarf_place place);
/* Of a resolved entry, with its scopes, as demangle() would give it. The caller frees it. */
char *dwarf_search_name(const struct dwarf_search *search, struct kept_entry scope);
