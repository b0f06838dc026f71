#include "binary/source.h"

#include <dwarf.h>

#include "base/table.h"
#include "binary/cfi.h"
#include "binary/debug_file.h"
#include "binary/go_table.h"
#include "binary/intervals.h"
#include "binary/plt.h"
#include "binary/split_unit.h"

enum {
    NO_SCOPE = -1,
    MAX_REFERENCES = 16 /* from an instance to its declaration */
};

/* A function, an inlined call, a namespace or a class. */
struct scope {
    Dwarf_Die die;
    int parent;
};

/* An index of one compilation unit, made in one pass, since libdw's own lookups each walk all of it. */
struct unit {
    VECTOR(struct scope) scopes;
    intervals by_address;
    intervals by_position;    /* of the entries inside each scope, in libdw's memory */
    struct split_unit *split; /* what a skeleton leaves to another file, if that was found */
};

struct source {
    struct binary *binary;
    struct debug_info *debug_info;
    VECTOR(Dwarf_Die) unit_dies;
    intervals unit_ranges;
    struct table units; /* by their Dwarf_CU */
    size_t range_count;
    char *missing_split_file; /* the first */
};

void source_destroy(struct source *source)
{
    if (!source)
        return;
    table_for_each(struct unit *, unit, &source->units) {
        vector_free(&(*unit)->scopes);
        vector_free(&(*unit)->by_address);
        vector_free(&(*unit)->by_position);
        split_unit_destroy((*unit)->split);
        free(*unit);
    }
    table_free(&source->units);
    vector_free(&source->unit_dies);
    vector_free(&source->unit_ranges);
    debug_info_close(source->debug_info);
    free(source->missing_split_file);
    free(source);
}

/* Fails if the linker discarded the code, and moved it to address 0. */
static bool add_ranges(struct source *source, Dwarf_Die *die, intervals *set, size_t value)
{
    Dwarf_Addr base, start, end;
    bool has_kept = false, has_discarded = false;
    for (ptrdiff_t next = 0; source->range_count < MAX_DWARF_RANGES &&
                             (next = dwarf_ranges(die, next, &base, &start, &end)) > 0;) {
        source->range_count++;
        *(start ? &has_kept : &has_discarded) = true;
        if (start)
            intervals_add(set, start, end, value);
    }
    return has_kept || !has_discarded;
}

/* clang and rustc write no .debug_aranges, so ask the units themselves. */
static struct source *source_of(struct binary *binary)
{
    if (binary->source)
        return binary->source;
    struct source *source = binary->source = NEW(struct source);
    source->binary = binary;
    source->units = TABLE_OF(struct unit *);
    source->debug_info = debug_info_open_source(binary);
    Dwarf_CU *unit = NULL;
    Dwarf_Die die;
    /* Asked for a unit's second entry, libdw would open whatever .dwo file the unit names. */
    while (source->debug_info &&
           dwarf_get_units(source->debug_info->dwarf, unit, &unit, NULL, NULL, &die, NULL) == 0) {
        if (!die.addr)
            continue;
        add_ranges(source, &die, &source->unit_ranges, source->unit_dies.count);
        vector_push(&source->unit_dies, die);
    }
    intervals_sort(&source->unit_ranges);
    return source;
}

static bool is_function(int tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
}

static bool is_container(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_class_type || tag == DW_TAG_structure_type ||
           tag == DW_TAG_union_type || tag == DW_TAG_enumeration_type || tag == DW_TAG_module;
}

/* `last` is the position of the last entry seen, which only grows: damaged links cannot make us loop. */
/* NOLINTNEXTLINE(misc-no-recursion): bounded by MAX_DWARF_DEPTH. */
static void index_children(struct source *source, struct unit *unit, Dwarf_Die *parent_die, int parent,
                           unsigned depth, uintptr_t *last)
{
    Dwarf_Die die;
    if (depth == MAX_DWARF_DEPTH || dwarf_child(parent_die, &die) != 0)
        return;
    do {
        if ((uintptr_t)die.addr <= *last)
            return;
        *last = (uintptr_t)die.addr;
        int tag = dwarf_tag(&die), index = (int)unit->scopes.count;
        if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block || tag == DW_TAG_catch_block)
            index_children(source, unit, &die, parent, depth + 1, last);
        if ((!is_function(tag) && !is_container(tag)) || unit->scopes.count == MAX_DWARF_RANGES ||
            (tag == DW_TAG_subprogram && dwarf_hasattr(&die, DW_AT_declaration) && !dwarf_haschildren(&die)))
            continue;
        vector_push(&unit->scopes, (struct scope){die, parent});
        if (is_function(tag) && !add_ranges(source, &die, &unit->by_address, (size_t)index))
            continue;
        index_children(source, unit, &die, index, depth + 1, last);
        intervals_add(&unit->by_position, (uintptr_t)die.addr + 1, *last + 1, (size_t)index);
    } while (dwarf_siblingof(&die, &die) == 0);
}

static const struct unit *unit_of(struct source *source, Dwarf_Die *die)
{
    struct unit *unit = table_find_pointer(&source->units, (uintptr_t)die->cu);
    if (unit)
        return unit;
    unit = NEW(struct unit);
    table_set_pointer(&source->units, (uintptr_t)die->cu, unit);
    Dwarf_Die root;
    uintptr_t last = 0;
    if (!dwarf_diecu(die, &root, NULL, NULL))
        return unit;
    const char *split_name = split_unit_file_name(&root);
    if (split_name)
        unit->split = split_unit_read(source->binary, source->debug_info, &root);
    if (split_name && !unit->split && !source->missing_split_file)
        source->missing_split_file = xstrndup(split_name, PATH_MAX);
    /* Even a skeleton may have the inlined calls, as with clang's -fsplit-dwarf-inlining. */
    if (!unit->split)
        index_children(source, unit, &root, NO_SCOPE, 0, &last);
    intervals_sort(&unit->by_address);
    intervals_sort(&unit->by_position);
    return unit;
}

static const char *text_attribute(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_attribute(Dwarf_Die *die, unsigned name, Dwarf_Word fallback)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : fallback;
}

static Dwarf_Die declaration_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die origin;
    for (int i = 0; i < MAX_REFERENCES; i++) {
        if ((!dwarf_attr(&die, DW_AT_abstract_origin, &attribute) &&
             !dwarf_attr(&die, DW_AT_specification, &attribute)) ||
            !dwarf_formref_die(&attribute, &origin))
            break;
        die = origin;
    }
    return die;
}

static const char *mangled_name(Dwarf_Die *die)
{
    const char *name =
        text_attribute(die, DW_AT_linkage_name) ?: text_attribute(die, DW_AT_MIPS_linkage_name);
    /* In C it is an assembler's label, such as glibc's __GI_ aliases. */
    return name && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R') ? name : NULL;
}

static char *own_name(Dwarf_Die *die)
{
    const char *name = text_attribute(die, DW_AT_name);
    if (name)
        return xstrndup(name, MAX_DEMANGLED_BYTES);
    return xstrdup(dwarf_tag(die) == DW_TAG_namespace ? "(anonymous namespace)" : "{unnamed type}");
}

/* gcc gives no mangled name to a function with internal linkage, so name it after what encloses it. */
static char *qualified_name(struct source *source, Dwarf_Die die)
{
    /* Its name is in a dwz file that we do not have. */
    if (!mangled_name(&die) && !text_attribute(&die, DW_AT_name))
        return xstrdup("(unnamed)");
    char *name = NULL;
    for (int depth = 0; depth < MAX_DWARF_DEPTH; depth++) {
        const char *mangled = is_function(dwarf_tag(&die)) ? mangled_name(&die) : NULL;
        AUTO_FREE char *outer = mangled ? demangle(mangled) : own_name(&die), *inner = name;
        name = inner ? xasprintf("%s::%s", outer, inner) : xstrdup(outer);
        if (mangled || strlen(name) > MAX_DEMANGLED_BYTES)
            break;
        die = declaration_of(die);
        const struct unit *unit = unit_of(source, &die);
        const struct interval *enclosing = intervals_find(&unit->by_position, (uintptr_t)die.addr);
        if (!enclosing || dwarf_tag(&die) == DW_TAG_inlined_subroutine)
            break;
        die = unit->scopes.items[enclosing->value].die;
    }
    return name;
}

/* Without the suffix of a part or a specialised copy that the compiler made. */
static char *symbol_name(const struct symbol *symbol)
{
    static const char *const suffixes[] = {".cold",      ".part.", ".isra.",     ".constprop.",
                                           ".lto_priv.", ".llvm.", ".localalias"};
    AUTO_FREE char *name = xstrdup(symbol->name);
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        if (suffix && suffix != name && strchr(".0123456789", suffix[strlen(suffixes[i])]))
            *suffix = '\0';
    }
    return demangle(name);
}

static void set_place(struct source_frame *frame, Dwarf_Die *unit_die, const char *file, Dwarf_Word line)
{
    if (!file)
        return;
    const char *folder = *file == '/' ? NULL : text_attribute(unit_die, DW_AT_comp_dir);
    frame->file = folder && *folder == '/' ? xasprintf("%.*s/%.*s", PATH_MAX, folder, PATH_MAX, file)
                                           : xstrndup(file, PATH_MAX);
    frame->line = (uint32_t)line;
}

static void set_place_of_address(struct source_frame *frame, Dwarf_Die *unit_die, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(unit_die, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0)
        set_place(frame, unit_die, dwarf_linesrc(row, NULL, NULL), (Dwarf_Word)line);
}

/* Appends an inlined function with the place that `outer` has, which then becomes that of the call. */
static void leave_inlined(source_frames *frames, char *function, struct source_frame *outer,
                          Dwarf_Die *unit_die, Dwarf_Word call_file, Dwarf_Word call_line)
{
    vector_push(frames, (struct source_frame){function, TAKE(outer->file), outer->line});
    outer->line = 0;
    Dwarf_Files *files;
    size_t count;
    if (dwarf_getsrcfiles(unit_die, &files, &count) == 0 && call_file < count)
        set_place(outer, unit_die, dwarf_filesrc(files, call_file, NULL, NULL), call_line);
}

/* The files of a split unit's calls are those of its skeleton's line table. */
static void add_split_inlined(const struct split_unit *unit, Dwarf_Die *skeleton, uint64_t address,
                              source_frames *frames, struct source_frame *outer)
{
    const struct split_scope *scope = split_unit_scope_at(unit, address);
    for (; scope && scope->is_inlined; scope = split_unit_parent(unit, scope))
        leave_inlined(frames, xstrdup(scope->name), outer, skeleton, scope->call_file, scope->call_line);
    if (scope && !outer->function)
        outer->function = xstrdup(scope->name);
}

/* Appends the inlined frames. `outer` gets the place in the real function, and its name if it lacks one. */
static void add_inlined(struct source *source, uint64_t address, source_frames *frames,
                        struct source_frame *outer)
{
    const struct interval *unit_range = intervals_find(&source->unit_ranges, address);
    if (!unit_range)
        return;
    Dwarf_Die unit_die = source->unit_dies.items[unit_range->value];
    set_place_of_address(outer, &unit_die, address);
    const struct unit *unit = unit_of(source, &unit_die);
    if (unit->split)
        add_split_inlined(unit->split, &unit_die, address, frames, outer);
    const struct interval *innermost = intervals_find(&unit->by_address, address);
    for (int index = innermost ? (int)innermost->value : NO_SCOPE; index != NO_SCOPE;) {
        struct scope scope = unit->scopes.items[index];
        if (dwarf_tag(&scope.die) != DW_TAG_inlined_subroutine) {
            outer->function = outer->function ?: qualified_name(source, scope.die);
            return;
        }
        leave_inlined(frames, qualified_name(source, scope.die), outer, &unit_die,
                      number_attribute(&scope.die, DW_AT_call_file, UINT64_MAX),
                      number_attribute(&scope.die, DW_AT_call_line, 0));
        index = scope.parent;
    }
}

uint64_t source_function_start(struct binary *binary, uint64_t address)
{
    /* One entry covers all the stubs of a PLT. */
    const struct interval *function = plt_contains(binary, address) ? NULL : cfi_function_at(binary, address);
    return function ? function->start : 0;
}

/* Assembly often leaves out a symbol's size, and yet has call frame information, which gives its end. */
static const struct symbol *sizeless_symbol_around(struct binary *binary, uint64_t address)
{
    uint64_t start = source_function_start(binary, address);
    const struct symbol *symbol = start ? binary_function_at(binary, start) : NULL;
    return symbol && !symbol->size && symbols_next_address(binary, start) > address ? symbol : NULL;
}

char *source_symbol_name(struct binary *binary, uint64_t address)
{
    struct go_function in_go;
    if (go_function_at(binary, address, &in_go))
        return xstrndup(in_go.name, MAX_DEMANGLED_BYTES);
    const char *callee = plt_stub_name(binary, address);
    if (callee) {
        AUTO_FREE char *name = demangle(callee);
        return xasprintf("%s@plt", name);
    }
    const struct symbol *symbol =
        binary_function_at(binary, address) ?: sizeless_symbol_around(binary, address);
    return symbol ? symbol_name(symbol) : NULL;
}

/* Go's own table says all that its DWARF would, is quicker to read, and is never stripped. */
static bool add_go_frames(struct binary *binary, uint64_t address, source_frames *frames)
{
    struct go_function function;
    if (!go_function_at(binary, address, &function))
        return false;
    for (int depth = 0; address && depth < MAX_DWARF_DEPTH; depth++) {
        struct go_place place = go_function_place(&function, address);
        vector_push(frames,
                    (struct source_frame){xstrndup(place.function, MAX_DEMANGLED_BYTES),
                                          place.file ? xstrndup(place.file, PATH_MAX) : NULL, place.line});
        address = place.inlined_at;
    }
    return true;
}

void source_lookup(struct binary *binary, uint64_t address, source_frames *frames)
{
    if (add_go_frames(binary, address, frames))
        return;
    struct source_frame outer = {source_symbol_name(binary, address)};
    if (!plt_contains(binary, address))
        add_inlined(source_of(binary), address, frames, &outer);
    if (outer.function)
        vector_push(frames, outer);
    else
        free(outer.file);
}

const char *source_missing_split_file(const struct binary *binary)
{
    return binary->source ? binary->source->missing_split_file : NULL;
}

void source_frames_free(source_frames *frames)
{
    vector_for_each(frame, frames) {
        free(frame->function);
        free(frame->file);
    }
    vector_free(frames);
}
