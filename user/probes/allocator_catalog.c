#include "probes/allocator_catalog.h"

#include "probes/allocator_convention.h"

static const struct known_function {
    const char *name;
    struct allocator_convention convention;
} known_functions[] = {
#define FUNCTION(name, ...) {#name, {LIBRARY, __VA_ARGS__}},
#include "probes/allocator_functions.h"
};

/* A program may link several of these, so each is looked for, whatever the file's family. */
static const struct known_prefix {
    const char *prefix;
    enum allocator_family family;
    enum allocator_library library;
} prefixes[] = {
    {"je_", FAMILY_JEMALLOC, LIBRARY_JEMALLOC},
    {"_rjem_", FAMILY_JEMALLOC, LIBRARY_JEMALLOC},
    {"tc_", FAMILY_TCMALLOC, LIBRARY_GPERFTOOLS},
    {"mi_", FAMILY_MIMALLOC, LIBRARY_MIMALLOC},
};

static const struct symbol *find_function(struct binary *binary, const char *prefix, const char *name)
{
    char full_name[128];
    snprintf(full_name, sizeof(full_name), "%s%s", prefix, name);
    const struct symbol *symbol = binary_find_symbol(binary, full_name);
    return symbol && symbol->is_function && !symbol->is_ifunc ? symbol : NULL;
}

static bool defines(struct binary *binary, const char *prefix, const char *name)
{
    return find_function(binary, prefix, name) != NULL;
}

static bool defines_google_tcmalloc(struct binary *binary)
{
    return defines(binary, "TCMallocInternal", "Malloc") || defines(binary, "TCMallocInternal", "New");
}

/* The linker drops what a program does not call, so any one way to allocate and any one to free will do. */
static bool defines_allocator(struct binary *binary, const char *prefix)
{
    return (defines(binary, prefix, "malloc") || defines(binary, prefix, "mallocx") ||
            defines(binary, prefix, "malloc_aligned")) &&
           (defines(binary, prefix, "free") || defines(binary, prefix, "sdallocx") ||
            defines(binary, prefix, "dallocx"));
}

static bool is_glibc_loader(const struct binary *binary)
{
    const char *soname = binary_soname(binary);
    return text_starts_with(soname, "ld-linux") || text_starts_with(soname, "ld64.so");
}

enum allocator_family allocator_family_of(struct binary *binary)
{
    /* The loader has a private malloc, for the time before the real one can be called. */
    if (is_glibc_loader(binary))
        return FAMILY_NONE;
    /* So has CPython, from 3.13: a mimalloc that serves only its small objects, if anything. */
    bool has_own_mimalloc = defines(binary, "", "PyMem_GetAllocator") && !defines(binary, "", "malloc");
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (defines_allocator(binary, prefixes[i].prefix) &&
            !(prefixes[i].family == FAMILY_MIMALLOC && has_own_mimalloc))
            return prefixes[i].family;
    if (defines_google_tcmalloc(binary))
        return FAMILY_TCMALLOC;
    if (!defines(binary, "", "malloc"))
        return FAMILY_NONE;
    if (defines(binary, "", "mallocx") && defines(binary, "", "mallctl"))
        return FAMILY_JEMALLOC;
    if (defines(binary, "", "gnu_get_libc_version") || defines(binary, "", "_int_malloc"))
        return FAMILY_GLIBC;
    if (defines(binary, "", "_dlstart") || defines(binary, "", "__dls3") ||
        defines(binary, "", "__init_libc"))
        return FAMILY_MUSL;
    return defines(binary, "", "free") ? FAMILY_OTHER : FAMILY_NONE;
}

bool allocator_catalog_knows(struct binary *binary, enum allocator_family family)
{
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (prefixes[i].family == family && defines_allocator(binary, prefixes[i].prefix))
            return true;
    return allocator_family_of(binary) == family;
}

char *allocator_family_name(enum allocator_family family, const struct binary *binary)
{
    static const char *const names[] = {
        [FAMILY_NONE] = "none",         [FAMILY_GLIBC] = "glibc",       [FAMILY_MUSL] = "musl",
        [FAMILY_JEMALLOC] = "jemalloc", [FAMILY_TCMALLOC] = "tcmalloc", [FAMILY_MIMALLOC] = "mimalloc"};
    return xstrdup(family == FAMILY_OTHER ? basename(binary_path(binary)) : names[family]);
}

static struct expression argument(unsigned number)
{
    return number ? EXPRESSION_ARGUMENT(number - 1) : (struct expression){0};
}

static struct allocator_function describe(const struct symbol *symbol,
                                          const struct allocator_convention *convention, bool is_well_known)
{
    struct allocator_function function = {
        .symbol = symbol,
        .signature.places = {[ALLOC_SIZE] = argument(convention->size),
                             [ALLOC_COUNT] = argument(convention->count),
                             [ALLOC_OLD_POINTER] = argument(convention->block)},
        .can_throw = convention->can_throw,
        .is_wide = convention->is_wide,
        /* The language sees to it that nothing leaves the nothrow forms. */
        .is_well_known = is_well_known || strstr(symbol->name, "nothrow"),
    };
    struct expression *places = function.signature.places;
    if (convention->is_in_words)
        places[ALLOC_COUNT].path = (struct operand){.source = OPERAND_CONSTANT, .addend = sizeof(size_t)};
    switch (convention->shape) {
    case ALLOCATES:
    case RESIZES:
        break;
    case STORES:
        places[ALLOC_OUT_POINTER] = argument(1);
        break;
    case COPIES_TEXT:
        places[ALLOC_SIZE] = argument(convention->buffer);
        function.site_flags = SITE_COPIES_TEXT |
                              (convention->character_size == 2 ? SITE_TEXT_OF_16_BITS : 0) |
                              (convention->character_size == 4 ? SITE_TEXT_OF_32_BITS : 0);
        break;
    case STORES_TEXT:
        places[ALLOC_OUT_POINTER] = argument(1);
        function.site_flags = SITE_COPIES_TEXT;
        break;
    case RESIZES_OR_FREES:
        function.site_flags = SITE_FREES_ON_FAILURE;
        break;
    case RESIZES_IN_PLACE:
        function.site_flags = SITE_IN_PLACE;
        break;
    case RESIZES_STORED:
        places[ALLOC_OUT_POINTER] = argument(1);
        places[ALLOC_OLD_POINTER].path.load_count = 1;
        break;
    case FREES:
        function.signature.is_free = true;
        places[ALLOC_OLD_POINTER] = argument(1);
        break;
    case FREES_HEAP:
    case FREES_HEAPS:
        function.signature.is_free = true;
        function.site_flags = SITE_FREES_HEAP;
        break;
    }
    return function;
}

static void add_function(allocator_functions *functions, struct allocator_function function)
{
    vector_for_each(alias, functions) {
        if (alias->symbol->address == function.symbol->address) {
            alias->is_wide |= function.is_wide;
            alias->can_throw |= function.can_throw;
            alias->is_well_known |= function.is_well_known;
            return;
        }
    }
    vector_push(functions, function);
}

/* mi_version does nothing but return a constant, which this takes from its code. 0 if that cannot be done. */
static int read_mimalloc_version(struct binary *binary)
{
    const struct symbol *function = find_function(binary, "", "mi_version");
    uint8_t code[32];
    size_t size =
        function ? binary_read(binary, function->address, code, MIN(function->size, sizeof(code))) : 0;
    uint32_t word;
#ifdef __aarch64__
    for (size_t at = 0; at + sizeof(word) <= size; at += sizeof(word)) {
        memcpy(&word, code + at, sizeof(word));
        if ((word & 0xffe0001f) == 0x52800000) /* mov w0, #constant */
            return (int)(word >> 5 & 0xffff);
    }
#else
    for (size_t at = 0; at + 1 + sizeof(word) <= size; at++) {
        memcpy(&word, code + at + 1, sizeof(word));
        if (code[at] == 0xb8 && word <= UINT16_MAX) /* mov eax, constant */
            return (int)word;
    }
#endif
    return 0;
}

static void add_known(struct binary *binary, const char *prefix, enum allocator_library library,
                      bool is_well_known, allocator_functions *functions)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
        const struct known_function *known = &known_functions[i];
        const struct symbol *symbol =
            known->convention.library == library ? find_function(binary, prefix, known->name) : NULL;
        if (!symbol)
            continue;
        struct allocator_convention convention = known->convention;
        int version = convention.depends_on_version ? read_mimalloc_version(binary) : 0;
        if (version)
            allocator_convention_set_version(&convention, version);
        struct allocator_function function = describe(symbol, &convention, is_well_known);
        function.lacks_version = convention.depends_on_version && !version;
        add_function(functions, function);
    }
}

/*
 * glibc's and jemalloc's own malloc and calloc call no other entry point. Other allocators' may, and so does
 * a program's wrapper, which can have taken the plain name.
 */
static void mark_leaf(struct binary *binary, enum allocator_family family, const char *name,
                      allocator_functions *functions)
{
    if (family != FAMILY_GLIBC && family != FAMILY_JEMALLOC)
        return;
    const char *prefix = family == FAMILY_GLIBC ? "__libc_" : "";
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (prefixes[i].family == family && defines_allocator(binary, prefixes[i].prefix))
            prefix = prefixes[i].prefix;
    const struct symbol *leaf = find_function(binary, prefix, name);
    vector_for_each(function, functions)
        if (leaf && function->symbol->address == leaf->address)
            function->site_flags |= SITE_LEAF;
}

bool allocator_catalog_has_c_name(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(known_functions); i++) {
        enum allocator_library library = known_functions[i].convention.library;
        if ((library == LIBRARY_C || library == LIBRARY_C_PRIVATE) &&
            strcmp(known_functions[i].name, name) == 0)
            return true;
    }
    return false;
}

void allocator_catalog_find(struct binary *binary, enum allocator_family family,
                            allocator_functions *functions)
{
    if (family == FAMILY_NONE)
        return;
    /* Elsewhere than in an allocator's own library, a plain name may belong to the program's wrapper. */
    bool is_own_library = (family == FAMILY_GLIBC && *binary_soname(binary)) ||
                          text_starts_with(binary_soname(binary), "libjemalloc.");
    if (defines(binary, "", "malloc")) {
        add_known(binary, "", LIBRARY_C, is_own_library, functions);
        add_known(binary, "", LIBRARY_C_PRIVATE, family == FAMILY_GLIBC, functions);
        add_known(binary, "", LIBRARY_JEMALLOC, true, functions);
    }
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (!defines_allocator(binary, prefixes[i].prefix))
            continue;
        /* The table has the others with their prefix, but jemalloc's is chosen when it is built. */
        bool is_chosen = prefixes[i].library == LIBRARY_JEMALLOC;
        if (is_chosen)
            add_known(binary, prefixes[i].prefix, LIBRARY_C, true, functions);
        add_known(binary, is_chosen ? prefixes[i].prefix : "", prefixes[i].library, true, functions);
    }
    if (family == FAMILY_MIMALLOC)
        add_known(binary, "", LIBRARY_MIMALLOC_PLAIN, false, functions);
    /* Beside a C library, operator new is the C++ library's. Like strdup there, it calls malloc. */
    if (family != FAMILY_GLIBC && family != FAMILY_MUSL) {
        add_known(binary, "", LIBRARY_CXX, false, functions);
        add_known(binary, "", LIBRARY_STRING, false, functions);
        add_known(binary, "", LIBRARY_TCMALLOC, defines_google_tcmalloc(binary), functions);
    }

    mark_leaf(binary, family, "malloc", functions);
    mark_leaf(binary, family, "calloc", functions);
}
