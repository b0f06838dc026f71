/* The allocators that heapstep knows, and how their functions take their arguments. */
#pragma once

#include "probes/spec.h"

enum allocator_family {
    FAMILY_NONE,
    FAMILY_GLIBC,
    FAMILY_MUSL,
    FAMILY_JEMALLOC,
    FAMILY_TCMALLOC,
    FAMILY_MIMALLOC,
    FAMILY_OTHER /* it defines malloc and free */
};

enum allocator_family allocator_family_of(struct binary *binary);
/* Whether the file has functions of that allocator, which need not be its only one. */
bool allocator_catalog_knows(struct binary *binary, enum allocator_family family);
/* The caller frees it. */
char *allocator_family_name(enum allocator_family family, const struct binary *binary);

struct allocator_function {
    const struct symbol *symbol;
    struct allocator_signature signature;
    bool can_throw;
    bool is_well_known;               /* it is the allocator's own code, so `can_throw` is the whole truth */
    bool lacks_version;               /* its signature depends on a version that is not known */
    bool is_wide;                     /* it has an argument on the stack */
    bool is_custom, is_named_by_user; /* as in struct planned_allocator */
    unsigned site_flags;              /* enum site_flags */
};

typedef VECTOR(struct allocator_function) allocator_functions;

/* Whether that is one of the C library's allocator functions, by its public name or its private one. */
bool allocator_catalog_has_c_name(const char *name);

/* Appends the file's allocator functions, one for each address. */
void allocator_catalog_find(struct binary *binary, enum allocator_family family,
                            allocator_functions *functions);
