/*
 * The functions and scopes of a file's DWARF, in one pass that holds one unit at a time. libdw would load
 * every section whole, which for a large program is too much to do before tracing can begin.
 */
#pragma once

#include "binary/section_reader.h"

/* Where a string or an entry is: an offset, with a mark for the section and the file. 0 is nowhere. */
typedef uint64_t dwarf_place;

struct dwarf_entry {
    dwarf_place place;
    dwarf_place origin; /* the entry that it is an instance, or the definition, of */
    dwarf_place type;
    dwarf_place name, linkage_name;
    uint64_t low_pc;       /* for dwarf_stream_address() */
    uint32_t line, column; /* of its declaration; for an inlined call, of the call */
    uint32_t depth;
    uint32_t least_depth; /* since the last entry, counting those left out: scopes this deep have ended */
    uint16_t tag;
    bool has_code, has_low_pc, has_indexed_pc, is_declaration, is_external, is_artificial;
};

/* The rest of what an entry says of its code, as it is written. Few readers need it. */
struct dwarf_extent {
    uint64_t size;   /* from its low_pc */
    uint64_t ranges; /* the offset of a list of them, or its index */
    uint32_t call_file;
    bool has_ranges, has_indexed_ranges;
};

struct dwarf_unit {
    unsigned language, version, offset_size;
    uint64_t split_id;              /* which a skeleton and its split unit share */
    uint64_t packaged_ranges;       /* where its part of a .dwp file's range lists begins */
    dwarf_place split_name, folder; /* of the .dwo file that has the unit's entries, if any */
};

struct dwarf_stream;

/* `file` may be a .dwo or .dwp file. `shared` is what dwz moved out of it, or NULL. Both are borrowed. */
struct dwarf_stream *dwarf_stream_open(const struct elf_file *file, const struct elf_file *shared);
void dwarf_stream_close(struct dwarf_stream *stream);
DEFINE_GUARD(struct dwarf_stream *, dwarf_stream_close)

bool dwarf_stream_next_unit(struct dwarf_stream *stream, struct dwarf_unit *unit);
/* For a stream that has just been opened: goes to the split unit with that id, if the file has it. */
bool dwarf_stream_find_split_unit(struct dwarf_stream *stream, uint64_t id, struct dwarf_unit *unit);
/* The unit's next function, inlined call, namespace or class. */
bool dwarf_stream_next_entry(struct dwarf_stream *stream, struct dwarf_entry *entry);
/* Of the entry that was read last. */
const struct dwarf_extent *dwarf_stream_extent(const struct dwarf_stream *stream);
bool dwarf_stream_is_in_unit(const struct dwarf_stream *stream, dwarf_place place);
/* Where an entry of this unit starts. False if it does not say, or the unit is a split one. */
bool dwarf_stream_address(struct dwarf_stream *stream, const struct dwarf_entry *entry, uint64_t *address);

/*
 * The string, until the next call; or "". One that is in a unit can be read only while that unit is.
 * The others are best read in the order of their places.
 */
const char *dwarf_stream_text(struct dwarf_stream *stream, dwarf_place place);
/* Shows `visit` all of the string tables, in pieces that each end with a NUL. */
void dwarf_stream_visit_strings(struct dwarf_stream *stream,
                                void (*visit)(void *context, dwarf_place place, struct bytes strings),
                                void *context);
