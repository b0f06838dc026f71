#include "probes/allocator_catalog.h"

/*
 * `arguments` has a letter for each argument: s the size, n the count, p the old pointer, o where the result
 * is stored, f the pointer to free, and - for any other. After a space: T can throw, X resizes in place.
 * `names` are separated by spaces.
 */
struct known_functions {
    const char *arguments, *names;
};

static const struct known_functions c_functions[] = {
    {"s", "malloc valloc pvalloc"},
    {"ns", "calloc"},
    {"ps", "realloc reallocf"},
    {"pns", "reallocarray"},
    {"-s", "memalign aligned_alloc"},
    {"o-s", "posix_memalign"},
    {"f", "free cfree free_sized free_aligned_sized"},
    {0},
};

static const struct known_functions jemalloc_functions[] = {
    {"s", "mallocx"}, {"ps", "rallocx"}, {"ps X", "xallocx"}, {"f", "dallocx sdallocx"}, {0},
};

static const struct known_functions tcmalloc_functions[] = {
    {"s",
     "malloc_skip_new_handler new_nothrow newarray_nothrow new_aligned_nothrow newarray_aligned_nothrow"},
    {"s T", "new newarray new_aligned newarray_aligned"},
    {"f",
     "delete deletearray delete_sized deletearray_sized delete_nothrow deletearray_nothrow delete_aligned "
     "deletearray_aligned delete_sized_aligned deletearray_sized_aligned delete_aligned_nothrow "
     "deletearray_aligned_nothrow"},
    {0},
};

static const struct known_functions mimalloc_functions[] = {
    {"s",
     "zalloc malloc_small zalloc_small malloc_aligned malloc_aligned_at zalloc_aligned zalloc_aligned_at "
     "new_nothrow new_aligned_nothrow"},
    {"ns", "mallocn calloc_aligned calloc_aligned_at"},
    {"ps", "rezalloc realloc_aligned realloc_aligned_at rezalloc_aligned rezalloc_aligned_at"},
    {"pns",
     "reallocn recalloc recalloc_aligned recalloc_aligned_at aligned_recalloc aligned_offset_recalloc"},
    {"-s", "heap_malloc heap_zalloc heap_malloc_small heap_malloc_aligned heap_malloc_aligned_at "
           "heap_zalloc_aligned heap_zalloc_aligned_at"},
    {"-ns", "heap_calloc heap_mallocn heap_calloc_aligned heap_calloc_aligned_at"},
    {"-ps", "heap_realloc heap_reallocf heap_rezalloc heap_realloc_aligned heap_realloc_aligned_at "
            "heap_rezalloc_aligned heap_rezalloc_aligned_at"},
    {"-pns", "heap_reallocn heap_recalloc heap_recalloc_aligned heap_recalloc_aligned_at"},
    {"s T", "new new_aligned"},
    {"ns T", "new_n"},
    {"ps T", "new_realloc"},
    {"pns T", "new_reallocn"},
    {"-s T", "heap_alloc_new"},
    {"-ns T", "heap_alloc_new_n"},
    {"f", "free_size free_aligned free_size_aligned"},
    {0},
};

static const struct known_functions cxx_operators[] = {
    {"s T", "_Znwm _Znam _ZnwmSt11align_val_t _ZnamSt11align_val_t"},
    {"s", "_ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_tRKSt9nothrow_t "
          "_ZnamSt11align_val_tRKSt9nothrow_t"},
    {"f", "_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t "
          "_ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t "
          "_ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t"},
    {0},
};

/* A program may link several of these, so each is looked for, whatever the file's family. */
static const struct known_prefix {
    const char *prefix;
    enum allocator_family family;
    const struct known_functions *extensions;
} prefixes[] = {
    {"je_", FAMILY_JEMALLOC, jemalloc_functions},
    {"_rjem_", FAMILY_JEMALLOC, jemalloc_functions},
    {"tc_", FAMILY_TCMALLOC, tcmalloc_functions},
    {"mi_", FAMILY_MIMALLOC, mimalloc_functions},
};

static const struct symbol *find_function(struct binary *binary, const char *prefix, const char *name,
                                          size_t length)
{
    char full_name[128];
    snprintf(full_name, sizeof(full_name), "%s%.*s", prefix, (int)length, name);
    const struct symbol *symbol = binary_find_symbol(binary, full_name);
    return symbol && symbol->is_function && !symbol->is_ifunc ? symbol : NULL;
}

static bool defines(struct binary *binary, const char *prefix, const char *name)
{
    return find_function(binary, prefix, name, strlen(name)) != NULL;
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
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        if (defines_allocator(binary, prefixes[i].prefix))
            return prefixes[i].family;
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

char *allocator_family_name(enum allocator_family family, const struct binary *binary)
{
    static const char *const names[] = {
        [FAMILY_NONE] = "none",         [FAMILY_GLIBC] = "glibc",       [FAMILY_MUSL] = "musl",
        [FAMILY_JEMALLOC] = "jemalloc", [FAMILY_TCMALLOC] = "tcmalloc", [FAMILY_MIMALLOC] = "mimalloc"};
    return xstrdup(family == FAMILY_OTHER ? basename(binary_path(binary)) : names[family]);
}

static struct allocator_function describe(const struct symbol *symbol, const char *arguments,
                                          bool is_well_known)
{
    static const char letters[ALLOC_PLACE_COUNT] = {
        [ALLOC_SIZE] = 's', [ALLOC_COUNT] = 'n', [ALLOC_OLD_POINTER] = 'p', [ALLOC_OUT_POINTER] = 'o'};
    struct allocator_function function = {
        .symbol = symbol,
        .signature.is_free = arguments[0] == 'f',
        .can_throw = strchr(arguments, 'T') != NULL,
        /* The language sees to it that nothing leaves the nothrow forms. */
        .is_well_known = is_well_known || strstr(symbol->name, "nothrow"),
        .site_flags = strchr(arguments, 'X') ? SITE_IN_PLACE : 0,
    };
    for (size_t place = 0; place < ALLOC_PLACE_COUNT; place++) {
        const char *letter = strchr(arguments, letters[place]);
        if (letter)
            function.signature.places[place] = EXPRESSION_ARGUMENT((unsigned)(letter - arguments));
    }
    if (function.signature.is_free)
        function.signature.places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(0);
    return function;
}

static void add_function(allocator_functions *functions, struct allocator_function function)
{
    vector_for_each(alias, functions) {
        if (alias->symbol->address == function.symbol->address) {
            alias->can_throw |= function.can_throw;
            alias->is_well_known |= function.is_well_known;
            return;
        }
    }
    vector_push(functions, function);
}

static void add_known(struct binary *binary, const char *prefix, const struct known_functions *known,
                      bool is_well_known, allocator_functions *functions)
{
    for (; known->names; known++) {
        for (const char *name = known->names; *name; name += strspn(name, " ")) {
            size_t length = strcspn(name, " ");
            const struct symbol *symbol = find_function(binary, prefix, name, length);
            if (symbol)
                add_function(functions, describe(symbol, known->arguments, is_well_known));
            name += length;
        }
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
    const struct symbol *leaf = find_function(binary, prefix, name, strlen(name));
    vector_for_each(function, functions)
        if (leaf && function->symbol->address == leaf->address)
            function->site_flags |= SITE_LEAF;
}

bool allocator_catalog_has_c_name(const char *name)
{
    name += text_starts_with(name, "__libc_") ? strlen("__libc_") : 0;
    for (const struct known_functions *known = c_functions; known->names; known++) {
        AUTO_FREE char *names = xasprintf(" %s ", known->names);
        AUTO_FREE char *word = xasprintf(" %s ", name);
        if (strstr(names, word))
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
        add_known(binary, "", c_functions, is_own_library, functions);
        add_known(binary, "__libc_", c_functions, family == FAMILY_GLIBC, functions);
        add_known(binary, "", jemalloc_functions, true, functions);
    }
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (defines_allocator(binary, prefixes[i].prefix)) {
            add_known(binary, prefixes[i].prefix, c_functions, true, functions);
            add_known(binary, prefixes[i].prefix, prefixes[i].extensions, true, functions);
        }
    }
    /* Beside a C library, operator new is the C++ library's, which calls malloc. */
    if (family != FAMILY_GLIBC && family != FAMILY_MUSL)
        add_known(binary, "", cxx_operators, false, functions);

    mark_leaf(binary, family, "malloc", functions);
    mark_leaf(binary, family, "calloc", functions);
}
