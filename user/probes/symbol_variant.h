/* Compilers name a copy or a piece of a function by adding suffixes to its symbol, as in f.part.0.isra.0. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Of several suffixes, the one that comes last here decides. */
enum symbol_variant {
    VARIANT_WHOLE,   /* the function itself, perhaps renamed */
    VARIANT_CLONE,   /* some calls go here instead, and its arguments may differ */
    VARIANT_PART,    /* the rest of a call, whose start may be inlined in the caller */
    VARIANT_RESUMER, /* runs a C++ coroutine on from where it was suspended */
    VARIANT_PIECE,   /* is never a call of the function: cold code, or the body of a parallel loop */
};

bool symbol_is_mangled(const char *name);
bool symbol_is_rust(const char *name);
/* `length` gets that of the name without the suffixes. */
enum symbol_variant symbol_variant_of(const char *name, size_t *length);
/* The name of the function that the symbol is a variant of, demangled. The caller frees it. */
char *symbol_variant_function(const char *name);
