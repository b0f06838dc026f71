/*
 * One ELF file, untrusted. Addresses are those of its own symbol table unless called file offsets.
 * A binary belongs to one thread; binary_reopen() gives another thread its own, with the same symbols.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/guard.h"

struct binary;

/*
 * Duplicates `fd` and `root_fd`. `path` is the file's name below `root_fd`, the target's root folder.
 * Separate debug files are looked for below that root, which no link or `..` may leave, and by build id
 * in our own /usr/lib/debug. With a root_fd of -1, only the latter.
 */
struct binary *binary_open(int fd, const char *path, int root_fd);
/* Copies the image: the vDSO, or an object that a JIT registered. */
struct binary *binary_open_memory(const void *image, size_t size, const char *name);
struct binary *binary_reopen(const struct binary *binary);
void binary_close(struct binary *binary);
DEFINE_GUARD(struct binary *, binary_close)

const char *binary_path(const struct binary *binary);
int binary_fd(const struct binary *binary);               /* -1 for an image in memory */
const char *binary_build_id(const struct binary *binary); /* hexadecimal; "" if none */
const char *binary_soname(const struct binary *binary);   /* "" if none */
bool binary_has_interpreter(const struct binary *binary);
bool binary_has_thread_locals(const struct binary *binary);
bool binary_is_go(const struct binary *binary);
bool binary_has_section(const struct binary *binary, const char *name);
bool binary_section_has_text(const struct binary *binary, const char *name, const char *text);
/* Of a section that is loaded whole; or 0. */
uint64_t binary_section_address(const struct binary *binary, const char *name, uint64_t *size);
bool binary_file_offset(const struct binary *binary, uint64_t address, uint64_t *file_offset);
/* What to subtract from a run-time address in the executable mapping [start, ...) of `file_offset`. */
bool binary_load_bias(const struct binary *binary, uint64_t start, uint64_t file_offset, uint64_t *bias);
/* The same for any mapping. Segments may share a page of the file, so `choice` counts through the answers. */
bool binary_possible_bias(const struct binary *binary, uint64_t start, uint64_t file_offset, unsigned choice,
                          uint64_t *bias);
/* Returns how many bytes the file holds at that address, up to `size`. */
size_t binary_read(struct binary *binary, uint64_t address, void *bytes, size_t size);

struct symbol {
    const char *name; /* as linked, without a version suffix */
    uint64_t address, size;
    bool is_function, is_exported, is_ifunc;
    bool is_local, is_weak, is_old_version;
};

/* A vector. It is spelled out, as base/vector.h would clash with libiberty's header in demangle.c. */
typedef struct {
    const struct symbol **items;
    size_t count, capacity;
} symbol_list;

/*
 * Defined symbols from .dynsym, .symtab and a local debug file, by address. This brings every name into
 * memory, which for a large C++ library is hundreds of megabytes; the functions that follow do not.
 */
const struct symbol *binary_symbols(struct binary *binary, size_t *count);
/* Those whose names contain the word, by address. It reads through all the names in the file. */
symbol_list binary_symbols_with(struct binary *binary, const char *word);
/* The same, but it reads nothing, and so may leave out mangled C++ names. Those of C and Rust are all there.
 */
symbol_list binary_plain_symbols_with(struct binary *binary, const char *word);
void symbol_list_free(symbol_list *list);
/* Prefers an exported symbol, in its default version. */
const struct symbol *binary_find_symbol(struct binary *binary, const char *name);
const struct symbol *binary_function_at(struct binary *binary, uint64_t address);
/* The next best name of the same address, or NULL. */
const struct symbol *binary_next_alias(struct binary *binary, const struct symbol *symbol);
/* Whether the only functions with symbols are the exported ones. */
bool binary_is_stripped(struct binary *binary);
bool binary_imports(struct binary *binary, const char *name);

/* A C++ or Rust name without parameters or hash, or else a copy of `name`. The caller frees it. */
char *demangle(const char *name);
