/* What a file's debug information says of certain functions: above all, whether they were inlined. */
#pragma once

#include "base/table.h"
#include "base/vector.h"
#include "binary/binary.h"

/* Selects the functions that have it in their name, their linked name, or the name of a scope around them. */
struct search_word {
    char *text;
    bool is_whole_name; /* apart from template arguments */
};

typedef VECTOR(struct search_word) search_words;

struct dwarf_query {
    search_words words;
    struct table addresses; /* its keys select the functions that start there */
};

/* All that the units say of one function that is defined in the file. */
struct dwarf_function {
    char *name;          /* with its scopes, as demangle() gives it */
    char *linked_name;   /* "" if it is not given */
    char *own_name;      /* without its scopes */
    char *return_type;   /* "" unless it is a class or a structure */
    uint64_t address;    /* of a copy that can be called; 0 if unknown */
    uint64_t inlined_in; /* an address in one of the functions that it is inlined in; 0 if unknown */
    bool has_code;       /* apart from where it is inlined */
    bool is_inlined, is_external, is_artificial;
    bool lacks_scopes; /* the unit has only line tables, so `name` may be just the end of the name */
};

typedef VECTOR(struct dwarf_function) dwarf_functions;

/* Whether the file, or a debug file on this machine, has DWARF. */
bool dwarf_functions_are_described(struct binary *binary);
/*
 * Reads the file's own DWARF, or its debug file's, with its dwz, .dwo and .dwp files, but downloads nothing.
 * Finds none if there is none. Fails if the words select too many to hold.
 */
int dwarf_functions_find(struct binary *binary, const struct dwarf_query *query, dwarf_functions *found);
void dwarf_functions_free(dwarf_functions *functions);
