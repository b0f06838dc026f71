/* Names for an address. The first call on a file can take seconds, and may ask debuginfod. */
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

struct source_frame {
    char *function; /* demangled */
    char *file;     /* NULL if unknown */
    uint32_t line;
};

typedef VECTOR(struct source_frame) source_frames;

/* Appends the functions at `address`, innermost first; none if no symbol covers it. */
void source_lookup(struct binary *binary, uint64_t address, source_frames *frames);
void source_frames_free(source_frames *frames);
/* The first .dwo file that a lookup has needed and not found; or NULL. It lives as long as the binary. */
const char *source_missing_split_file(const struct binary *binary);
/* The outermost of those, from symbols alone, which is quick. NULL if there is none. The caller frees it. */
char *source_symbol_name(struct binary *binary, uint64_t address);
/* Where the function around `address` starts, by the call frame information; 0 if that does not say. */
uint64_t source_function_start(struct binary *binary, uint64_t address);
