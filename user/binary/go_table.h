/*
 * The table by which a Go program prints its own tracebacks, often called the pclntab: each function's name,
 * lines, inlined calls and frame sizes. Stripping leaves it in. These are its formats since Go 1.18.
 */
#pragma once

#include "binary/private.h"
#include "binary/section_reader.h"

struct go_function {
    const char *name;
    uint64_t start, end;
    bool is_outermost; /* a traceback ends here */
    bool moves_sp;     /* in ways that its frame sizes do not tell */
    struct binary *binary;
    struct bytes record;
};

/* 0 unless the file has a table in a known format. It is read on first use. */
size_t go_function_count(struct binary *binary);
/* They are in the order of their addresses. False if that one is damaged. */
bool go_function_by_index(struct binary *binary, size_t index, struct go_function *function);
bool go_function_at(struct binary *binary, uint64_t address, struct go_function *function);

struct go_place {
    const char *function; /* the innermost, which may be an inlined one */
    const char *file;     /* NULL if unknown */
    uint32_t line;
    uint64_t inlined_at; /* an address whose place is that of the call; 0 if it is not inlined */
};

struct go_place go_function_place(const struct go_function *function, uint64_t address);

/* Steps through a value that changes along a function. It holds for [start, end). */
struct go_values {
    uint64_t start, end;
    int32_t value;
    struct bytes rest;
    unsigned address_unit;
    bool has_begun;
};

/* How far the stack pointer is below where it was at the function's entry. */
struct go_values go_function_frame_sizes(const struct go_function *function);
bool go_values_next(struct go_values *values);
/* -1 if the rest of the values do not cover the address. */
int32_t go_value_at(struct go_values values, uint64_t address);
