/* libelf on untrusted input. Files are read, never mapped, so that truncation cannot raise SIGBUS. */
#pragma once

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/guard.h"

struct elf_file {
    Elf *elf;
    GElf_Ehdr header;
    int fd;         /* or -1, and then: */
    uint8_t *image; /* a copy, as libelf writes to it */
    size_t image_size;
    char *build_id; /* hexadecimal; "" if none */
};

/* Duplicates `fd`. `name` is for messages. */
struct elf_file *elf_file_open(int fd, const char *name);
struct elf_file *elf_file_open_memory(const void *image, size_t size, const char *name);
struct elf_file *elf_file_reopen(const struct elf_file *file, const char *name);
void elf_file_close(struct elf_file *file);
DEFINE_GUARD(struct elf_file *, elf_file_close)

size_t elf_file_read(const struct elf_file *file, uint64_t offset, void *bytes, size_t size);

struct section {
    Elf_Scn *handle;
    GElf_Shdr header;
    const char *name;
};

/* Steps through the sections that have contents. Start from all zeros. */
bool elf_file_next_section(const struct elf_file *file, struct section *section);
bool elf_file_find_section(const struct elf_file *file, const char *name, struct section *section);
bool elf_file_find_section_of_type(const struct elf_file *file, unsigned type, struct section *section);
bool elf_file_has_section(const struct elf_file *file, const char *name);
/* NULL if it is empty, unreadable or too large. */
Elf_Data *section_data(const struct section *section);

/* Finds the string table that a table links to, without reading either. False if one is unfit to be read. */
bool elf_file_find_strings(const struct elf_file *file, const struct section *table, GElf_Shdr *strings);
/* Reads just the one. "" if it is out of range, or too long for a name. The caller frees it. */
char *elf_file_read_string(const struct elf_file *file, const GElf_Shdr *strings, uint64_t offset);

/* A string table that ends in a NUL. */
struct strings {
    const char *text;
    size_t size;
};

struct strings elf_file_strings(const struct elf_file *file, size_t section_index);
/* "" if out of range. */
const char *strings_at(struct strings strings, size_t offset);

/* "" if it is not of a plausible size. The caller frees it. */
char *build_id_text(const uint8_t *bytes, size_t size);
