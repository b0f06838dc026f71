#include "preload/entry.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* The load address of the file that holds `address`, or NULL. */
static void *file_of(void *address)
{
    Dl_info info;
    return address && dladdr(address, &info) ? info.dli_fbase : NULL;
}

static void *file_defining(const char *name)
{
    return file_of(dlsym(RTLD_NEXT, name));
}

/*
 * Makes the loader pass over our definition from now on. Otherwise a program that looks for `mallocx` would
 * find it without jemalloc, and a C++ plugin of a C program would bind to a `new` with nothing behind it.
 */
static void withdraw(const struct entry *entry)
{
    Dl_info info;
    ElfW(Sym) *symbol = NULL;
    if (dladdr1(entry->wrapper, &info, (void **)&symbol, RTLD_DL_SYMENT) && symbol) {
        symbol->st_value = 0;
        symbol->st_shndx = SHN_UNDEF;
    }
}

/* Weak references were bound before we could withdraw; libraries use that to find a faster free. */
static uintptr_t call_absent(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                             struct entry *entry)
{
    (void)b, (void)c, (void)d, (void)e;
    if (entry->shape == FREES) {
        free((void *)a);
        return 0;
    }
    errno = ENOMEM;
    return entry->shape == STORES ? ENOMEM : 0;
}

/* These are known not to call other exported allocator functions, which would count the bytes twice. */
static bool is_self_contained(const struct entry *entry)
{
    static const char *const landmarks[] = {"gnu_get_libc_version", "mallctl", "tc_version"};
    if (strcmp(entry->name, "malloc") != 0 && strcmp(entry->name, "calloc") != 0 &&
        strcmp(entry->name, "realloc") != 0)
        return false;
    for (size_t i = 0; i < sizeof(landmarks) / sizeof(*landmarks); i++) {
        if (file_defining(landmarks[i]) == file_of(entry->next))
            return true;
    }
    return false;
}

static bool is_runtime_new(const struct entry *entry)
{
    return strncmp(entry->name, "_Zn", 3) == 0 &&
           file_defining("_ZSt15get_new_handlerv") == file_of(entry->next);
}

void entries_resolve(void)
{
    /* A look-up that fails allocates its message. The list starts with the functions that it needs. */
    for (struct entry *const *each = entries; *each; each++) {
        struct entry *entry = *each;
        entry->next = dlsym(RTLD_NEXT, entry->name);
        if (!entry->next) {
            entry->next = call_absent;
            withdraw(entry);
        }
    }
    for (struct entry *const *each = entries; *each; each++) {
        struct entry *entry = *each;
        entry->is_left_to_malloc = is_runtime_new(entry);
        if (entry->shape == FREES || is_self_contained(entry))
            entry->unsampled = entry->next;
    }
    /* The first call takes our last message, and the second frees it. */
    dlerror();
    dlerror();
}
