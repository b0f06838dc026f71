#include "binary/dwarf_functions.h"

#include <dwarf.h>

#include "base/interner.h"
#include "binary/debug_file.h"
#include "binary/dwarf_search.h"

struct collection {
    dwarf_functions *functions;
    struct interner keys; /* in the same order */
};

/* It is valid until the next call. */
static struct dwarf_function *function_of(struct collection *collection, const struct dwarf_search *search,
                                          const struct kept_entry *whole)
{
    const struct dwarf_entry *entry = &whole->entry;
    const char *linked = dwarf_search_text(search, entry->linkage_name);
    AUTO_FREE char *key = *linked ? xstrdup(linked) : dwarf_search_name(search, *whole);
    size_t index = interner_add(&collection->keys, key, strlen(key));
    if (index == collection->functions->count)
        vector_push(collection->functions,
                    (struct dwarf_function){dwarf_search_name(search, *whole), xstrdup(linked),
                                            xstrdup(dwarf_search_text(search, entry->name)),
                                            xstrdup(dwarf_search_text(search, entry->type)),
                                            .is_artificial = entry->is_artificial,
                                            .lacks_scopes = !*linked && !entry->line && !whole->parent});
    collection->functions->items[index].is_external |= entry->is_external;
    return &collection->functions->items[index];
}

/* Whether it is only more of the call that has reached its host, and no call of its own. */
static bool continues_host(const struct dwarf_search *search, const struct inlined_call *call,
                           const struct dwarf_entry *callee)
{
    if (dwarf_search_resolve(search, call->host).entry.place != callee->place)
        return false;
    /* One variant of a constructor or destructor runs another. */
    if (call->origin != call->host_origin)
        return true;
    /* gcc splits a function and puts it together again. It gives the function's own place as the call's. */
    return call->line == callee->line && (!call->column || call->column == callee->column);
}

static void collect(struct collection *collection, const struct dwarf_search *search)
{
    table_for_each(struct kept_entry, kept, &search->entries) {
        struct kept_entry whole = dwarf_search_resolve(search, kept->entry.place);
        if (!whole.is_selected || kept->entry.tag != DW_TAG_subprogram || kept->entry.is_declaration)
            continue;
        struct dwarf_function *function = function_of(collection, search, &whole);
        function->has_code |= kept->entry.has_code;
        function->address = function->address ?: kept->entry.low_pc;
    }
    vector_for_each(call, &search->calls) {
        struct kept_entry whole = dwarf_search_resolve(search, call->origin);
        if (!whole.is_selected || continues_host(search, call, &whole.entry))
            continue;
        struct dwarf_function *function = function_of(collection, search, &whole);
        function->is_inlined = true;
        function->inlined_in = function->inlined_in ?: call->address;
    }
}

static int collect_split_file(struct collection *collection, struct binary *binary,
                              const struct elf_file *file, const struct dwarf_query *query)
{
    AUTO(dwarf_search_free) struct dwarf_search search = {0};
    TRY(dwarf_search_run(&search, binary, file, query));
    collect(collection, &search);
    return 0;
}

static struct elf_file *open_first(struct binary *binary, enum split_place first, enum split_place end,
                                   const char *folder, const char *name)
{
    struct elf_file *file = NULL;
    for (enum split_place place = first; place < end && !file; place++)
        file = debug_file_open_split(binary, place, folder, name);
    return file;
}

static int collect_split_units(struct collection *collection, struct binary *binary,
                               const struct dwarf_search *search, const struct dwarf_query *query)
{
    GUARD(elf_file_close) struct elf_file *package = open_first(binary, 0, SPLIT_AS_BUILT, "", "");
    if (package)
        return collect_split_file(collection, binary, package, query);
    vector_for_each(unit, &search->split_units) {
        GUARD(elf_file_close)
        struct elf_file *file =
            open_first(binary, SPLIT_AS_BUILT, SPLIT_PLACE_COUNT, dwarf_search_text(search, unit->folder),
                       dwarf_search_text(search, unit->split_name));
        if (file)
            TRY(collect_split_file(collection, binary, file, query));
    }
    return 0;
}

bool dwarf_functions_are_described(struct binary *binary)
{
    return debug_file_with(binary, ".debug_info");
}

int dwarf_functions_find(struct binary *binary, const struct dwarf_query *query, dwarf_functions *found)
{
    *found = (dwarf_functions){0};
    const struct elf_file *file = query->words.count ? debug_file_with(binary, ".debug_info") : NULL;
    if (!file)
        return 0;
    AUTO(dwarf_search_free) struct dwarf_search search = {0};
    TRY(dwarf_search_run(&search, binary, file, query));
    struct collection collection = {found};
    collect(&collection, &search);
    int result = search.split_units.count ? collect_split_units(&collection, binary, &search, query) : 0;
    interner_free(&collection.keys);
    return result;
}

void dwarf_functions_free(dwarf_functions *functions)
{
    vector_for_each(function, functions) {
        free(function->name);
        free(function->linked_name);
        free(function->own_name);
        free(function->return_type);
    }
    vector_free(functions);
}
