#include "binary/dwarf_search.h"

#include <dwarf.h>

#include "base/text.h"
#include "binary/debug_file.h"

enum {
    NO_ENTRY = -1,
    MAX_KEPT_ENTRIES = 2 << 20,
    /* One call is proof enough, but those from the function's own variants may prove nothing. */
    MAX_CALLS_EACH = 4,
    LOWEST_CODE_ADDRESS = 0x200 /* the linker moves the code that it discards to 0, or near it */
};

struct unit_entry {
    struct dwarf_entry entry;
    int parent;
    bool is_selected;
};

struct pass {
    struct dwarf_search *search;
    struct binary *binary;
    const struct dwarf_query *query;
    struct dwarf_stream *stream;
    struct dwarf_words words;
    struct table last_calls; /* by origin: 1 + an index */

    struct dwarf_unit unit;
    VECTOR(struct unit_entry) entries; /* in the order of their places */
    VECTOR(struct unit_entry) calls;
};

static int compare_place(const void *place, const void *entry)
{
    return COMPARE(*(const dwarf_place *)place, ((const struct unit_entry *)entry)->entry.place);
}

static const struct unit_entry *find_in_unit(const struct pass *pass, dwarf_place place)
{
    if (!pass->entries.count || !dwarf_stream_is_in_unit(pass->stream, place))
        return NULL;
    return bsearch(&place, pass->entries.items, pass->entries.count, sizeof(struct unit_entry),
                   compare_place);
}

static bool is_at_wanted_address(const struct pass *pass, const struct dwarf_entry *entry)
{
    uint64_t address;
    return dwarf_stream_address(pass->stream, entry, &address) &&
           table_find(&pass->query->addresses, address);
}

static void read_unit(struct pass *pass)
{
    pass->entries.count = pass->calls.count = 0;
    int parent = NO_ENTRY;
    struct dwarf_entry entry;
    while (pass->entries.count + pass->calls.count < MAX_DWARF_RANGES &&
           dwarf_stream_next_entry(pass->stream, &entry)) {
        while (parent != NO_ENTRY && pass->entries.items[parent].entry.depth >= entry.least_depth)
            parent = pass->entries.items[parent].parent;
        if (entry.tag == DW_TAG_inlined_subroutine) {
            if (parent != NO_ENTRY && pass->entries.items[parent].entry.has_code && entry.has_code)
                vector_push(&pass->calls, (struct unit_entry){entry, parent});
            continue;
        }
        bool is_selected = (parent != NO_ENTRY && pass->entries.items[parent].is_selected) ||
                           dwarf_words_are_in(&pass->words, entry.name) ||
                           dwarf_words_are_in(&pass->words, entry.linkage_name) ||
                           is_at_wanted_address(pass, &entry);
        vector_push(&pass->entries, (struct unit_entry){entry, parent, is_selected});
        parent = (int)pass->entries.count - 1;
    }
}

/* Whether it is a selected function, or may turn out to be one once the other units have been read. */
static bool may_matter(const struct pass *pass, dwarf_place place)
{
    for (int i = 0; place && i < MAX_ORIGINS; i++) {
        const struct unit_entry *found = find_in_unit(pass, place);
        if (!found)
            return !dwarf_stream_is_in_unit(pass->stream, place);
        if (found->is_selected)
            return true;
        place = found->entry.origin;
    }
    return false;
}

/* A string that is in the unit must be copied now. The others are read at the end, in order. */
static void keep_text(struct pass *pass, dwarf_place place)
{
    char **text = place ? table_insert(&pass->search->texts, place, NULL) : NULL;
    if (text && !*text && dwarf_stream_is_in_unit(pass->stream, place))
        *text = xstrdup(dwarf_stream_text(pass->stream, place));
}

/* With what it takes its name from. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DWARF_DEPTH. */
static void keep(struct pass *pass, const struct unit_entry *found, unsigned depth)
{
    if (!found || depth == MAX_DWARF_DEPTH || table_find(&pass->search->entries, found->entry.place))
        return;
    const struct unit_entry *parent = found->parent == NO_ENTRY ? NULL : &pass->entries.items[found->parent];
    const struct unit_entry *type = find_in_unit(pass, found->entry.type);
    struct kept_entry kept = {found->entry, parent ? parent->entry.place : 0, found->is_selected,
                              pass->unit.language == DW_LANG_Rust};
    kept.entry.type = type ? type->entry.name : 0;
    if (!dwarf_stream_address(pass->stream, &found->entry, &kept.entry.low_pc))
        kept.entry.low_pc = 0;
    *(struct kept_entry *)table_insert(&pass->search->entries, kept.entry.place, NULL) = kept;
    keep_text(pass, kept.entry.name);
    keep_text(pass, kept.entry.linkage_name);
    keep_text(pass, kept.entry.type);
    keep(pass, parent, depth + 1);
    keep(pass, find_in_unit(pass, found->entry.origin), depth + 1);
}

static bool adds_to_known_calls(const struct pass *pass, const struct inlined_call *call)
{
    int count = 0;
    for (size_t next = call->previous; next; count++) {
        const struct inlined_call *known = &pass->search->calls.items[next - 1];
        if (known->host_origin == call->host_origin &&
            (call->origin != call->host_origin ||
             (known->line == call->line && known->column == call->column)))
            return false;
        next = known->previous;
    }
    return count < MAX_CALLS_EACH;
}

static void keep_call(struct pass *pass, const struct unit_entry *found)
{
    const struct dwarf_entry *entry = &found->entry;
    const struct unit_entry *host = &pass->entries.items[found->parent];
    size_t *last = table_insert(&pass->last_calls, entry->origin, NULL);
    struct inlined_call call = {entry->origin, host->entry.place, host->entry.origin ?: host->entry.place,
                                entry->line,   entry->column,     .previous = *last};
    if (!adds_to_known_calls(pass, &call))
        return;
    bool is_placed = dwarf_stream_address(pass->stream, &host->entry, &call.address) ||
                     dwarf_stream_address(pass->stream, entry, &call.address);
    if (is_placed &&
        (call.address < LOWEST_CODE_ADDRESS || !binary_segment_at(pass->binary, call.address, PF_X)))
        return;
    vector_push(&pass->search->calls, call);
    *last = pass->search->calls.count;
    keep(pass, host, 0);
}

static void search_unit(struct pass *pass)
{
    if (pass->unit.split_name) {
        vector_push(&pass->search->split_units, pass->unit);
        keep_text(pass, pass->unit.split_name);
        keep_text(pass, pass->unit.folder);
    }
    /* An assembler describes each alias of a function as a function of its own. */
    if (pass->unit.language == DW_LANG_Mips_Assembler)
        return;
    read_unit(pass);
    vector_for_each(found, &pass->entries) {
        if (found->entry.tag == DW_TAG_subprogram &&
            (found->is_selected || may_matter(pass, found->entry.origin)))
            keep(pass, found, 0);
    }
    vector_for_each(call, &pass->calls) {
        if (may_matter(pass, call->entry.origin))
            keep_call(pass, call);
    }
}

static int compare_places(const void *left, const void *right)
{
    return COMPARE(*(const dwarf_place *)left, *(const dwarf_place *)right);
}

void dwarf_search_read_texts(struct dwarf_search *search, struct dwarf_stream *stream)
{
    VECTOR(dwarf_place) places = {0};
    table_for_each(char *, text, &search->texts)
        if (!*text)
            vector_push(&places, table_key_of(text));
    vector_sort(&places, compare_places);
    vector_for_each(place, &places)
        table_set_pointer(&search->texts, *place, xstrdup(dwarf_stream_text(stream, *place)));
    vector_free(&places);
}

int dwarf_search_run(struct dwarf_search *search, struct binary *binary, const struct elf_file *file,
                     const struct dwarf_query *query)
{
    *search = (struct dwarf_search){.entries = TABLE_OF(struct kept_entry), .texts = TABLE_OF(char *)};
    GUARD(elf_file_close) struct elf_file *shared = debug_file_open_shared(binary, file, false);
    GUARD(dwarf_stream_close) struct dwarf_stream *stream = dwarf_stream_open(file, shared);
    struct pass pass = {search, binary, query, stream, .last_calls = TABLE_OF(size_t)};
    dwarf_words_init(&pass.words, stream, &query->words);
    bool is_needless = elf_file_has_section(file, ".debug_info") && dwarf_words_are_absent(&pass.words);
    bool has_room = true;
    while (!is_needless && has_room && dwarf_stream_next_unit(stream, &pass.unit)) {
        search_unit(&pass);
        has_room = search->entries.count + search->calls.count + search->split_units.count < MAX_KEPT_ENTRIES;
    }
    if (has_room)
        dwarf_search_read_texts(search, stream);
    dwarf_words_deinit(&pass.words);
    table_free(&pass.last_calls);
    vector_free(&pass.entries);
    vector_free(&pass.calls);
    return has_room
               ? 0
               : fail(-E2BIG, "over %d entries of its debug information may concern it", MAX_KEPT_ENTRIES);
}

void dwarf_search_free(struct dwarf_search *search)
{
    table_for_each(char *, text, &search->texts)
        free(*text);
    table_free(&search->texts);
    table_free(&search->entries);
    vector_free(&search->calls);
    vector_free(&search->split_units);
}

const char *dwarf_search_text(const struct dwarf_search *search, dwarf_place place)
{
    return table_find_pointer(&search->texts, place) ?: "";
}

struct kept_entry dwarf_search_resolve(const struct dwarf_search *search, dwarf_place place)
{
    struct kept_entry whole = {0};
    struct dwarf_entry *sum = &whole.entry;
    const struct kept_entry *kept;
    for (int i = 0; i < MAX_ORIGINS && (kept = table_find(&search->entries, place)); i++) {
        const struct dwarf_entry *entry = &kept->entry;
        sum->place = place;
        sum->tag = entry->tag;
        sum->name = sum->name ?: entry->name;
        sum->linkage_name = sum->linkage_name ?: entry->linkage_name;
        sum->type = sum->type ?: entry->type;
        sum->line = sum->line ?: entry->line;
        sum->column = sum->column ?: entry->column;
        sum->is_external |= entry->is_external;
        sum->is_artificial |= entry->is_artificial;
        whole.parent = kept->parent;
        whole.is_selected |= kept->is_selected;
        whole.is_rust |= kept->is_rust;
        place = entry->origin;
    }
    return whole;
}

/* gcc gives no linked name to a function that is private to its unit, so that is named by its scopes. */
char *dwarf_search_name(const struct dwarf_search *search, struct kept_entry scope)
{
    char *name = NULL;
    for (int depth = 0; depth < MAX_DWARF_DEPTH; depth++) {
        const char *linked = dwarf_search_text(search, scope.entry.linkage_name);
        const char *own = dwarf_search_text(search, scope.entry.name);
        bool is_mangled = text_starts_with(linked, "_Z") || text_starts_with(linked, "_R");
        bool is_anonymous = !*own && scope.entry.tag == DW_TAG_namespace;
        AUTO_FREE char *outer =
            is_mangled ? demangle(linked) : xstrdup(is_anonymous ? "(anonymous namespace)" : own);
        AUTO_FREE char *inner = name;
        name = inner ? xasprintf("%s::%s", outer, inner) : xstrdup(outer);
        bool has_c_linkage =
            scope.entry.tag == DW_TAG_subprogram && (scope.entry.is_external || scope.is_rust);
        if (is_mangled || has_c_linkage || !scope.parent || strlen(name) > MAX_DEMANGLED_BYTES)
            break;
        scope = dwarf_search_resolve(search, scope.parent);
    }
    return name;
}
