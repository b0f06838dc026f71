/* Allocators that are linked into a file, but whose functions have no names that we know. */
#include "probes/allocator_catalog.h"
#include "probes/planner.h"

/* Messages that only an allocator's own code holds. They are in halves, so that heapstep does not hold them.
 */
static const struct sign {
    enum allocator_family family;
    const char *start, *end;
} signs[] = {
    {FAMILY_JEMALLOC, "<jemalloc>: Error", " in atexit"},
    {FAMILY_TCMALLOC, "   Tcmalloc", " page size"},
    {FAMILY_MIMALLOC, "corrupted thread", "-free list"},
};

/* Each of them has a cache for each thread, and gives pages back. This spares most files the search. */
static bool may_hold_allocator(struct binary *binary)
{
    return binary_has_thread_locals(binary) && (binary_imports(binary, "madvise") ||
                                                (!binary_has_interpreter(binary) && !*binary_soname(binary)));
}

static bool is_accounted_for(struct binary *binary, enum allocator_family family)
{
    /* CPython has mimalloc as a stand-in for pymalloc, whose blocks are not part of the heap either. */
    if (family == FAMILY_MIMALLOC && binary_find_symbol(binary, "PyObject_Malloc"))
        return true;
    return allocator_catalog_knows(binary, family) ||
           (allocator_family_of(binary) == FAMILY_OTHER &&
            /* It exports malloc, for the C library's sake. But Rust frees by jemalloc's own function. */
            !(family == FAMILY_JEMALLOC && !binary_find_symbol(binary, "sdallocx") &&
              binary_section_has_text(binary, ".rodata", "/rustc/")));
}

void plan_hidden_allocators(struct planner *planner)
{
    struct binary *binary = planner->binary;
    if (!may_hold_allocator(binary))
        return;
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
        AUTO_FREE char *message = xasprintf("%s%s", signs[i].start, signs[i].end);
        if (is_accounted_for(binary, signs[i].family) || !binary_section_has_text(binary, ".rodata", message))
            continue;
        AUTO_FREE char *name = allocator_family_name(signs[i].family, binary);
        planner_warn(
            planner, "%s has %s linked in, but %s", binary_path(binary), name,
            binary_is_stripped(binary)
                ? "its symbols are stripped, so calls of that allocator are not seen. Install the file's "
                  "debug symbols, or run a build that is not stripped."
                : "its functions are renamed or inlined, so calls of that allocator are not seen. Find "
                  "them with `heapstep list`, name them with --allocator, and add --allocator standard.");
    }
}
