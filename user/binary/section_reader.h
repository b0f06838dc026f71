/* A window on one section of a file, which may be compressed, for a section too large to hold in memory. */
#pragma once

#include "binary/elf_file.h"

struct section_reader;

struct bytes {
    const uint8_t *start, *end;
};

/* NULL if there is no such section, or it cannot be read. The file must outlive the reader. */
struct section_reader *section_reader_open(const struct elf_file *file, const char *name);
void section_reader_close(struct section_reader *reader);
DEFINE_GUARD(struct section_reader *, section_reader_close)

/*
 * The `size` bytes at that offset, or as many as there are; none for a NULL reader. They last until the next
 * call. A compressed section can only be read forwards, so going back makes the reader hold all of it.
 */
struct bytes section_reader_at(struct section_reader *reader, uint64_t offset, uint64_t size);
/* Lets the section be read from its start again, without that cost. */
void section_reader_rewind(struct section_reader *reader);
