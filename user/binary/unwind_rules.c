#include "binary/unwind_rules.h"

#include <dwarf.h>

#include "binary/cfi.h"
#include "binary/debug_file.h"
#include "binary/instruction.h"
#include "binary/unwind_inferred.h"

enum {
    PART_WORK_SHARE = 64 /* of a file's bound, since a part is converted while the rings wait to be read */
};

struct location {
    enum {
        LOCATION_UNDEFINED,
        LOCATION_UNCHANGED,
        LOCATION_SAVED, /* at CFA + offset */
        LOCATION_OTHER
    } kind;
    int64_t offset;
};

/*
 * libdw takes about a microsecond for each row. But most functions of a large C++ library have the same call
 * frame instructions as some other, so the rows of each kind are kept, with addresses from the function's
 * start.
 */
struct unwind_memo {
    struct table by_program; /* its hash, to a struct remembered */
    unwind_rows rows;
};

struct remembered {
    uint64_t size; /* of the code that the rows are known for */
    uint32_t first, count;
};

struct conversion {
    struct binary *binary;
    const struct architecture *architecture;
    unwind_rows *rows;
    uint64_t start, end; /* of the code that is wanted */
    uint64_t work, work_limit;
    bool fp_was_on_stack; /* earlier in this function */
};

static const struct unwind_rule unsupported = {.kind = UNWIND_UNSUPPORTED};

static struct location locate(Dwarf_Frame *frame, int number)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    if (dwarf_frame_register(frame, number, storage, &operations, &count) != 0)
        return (struct location){LOCATION_OTHER};
    if (count == 0)
        return (struct location){operations ? LOCATION_UNDEFINED : LOCATION_UNCHANGED};
    if (count == 1 && operations[0].atom == DW_OP_regx && operations[0].number == (Dwarf_Word)number)
        return (struct location){LOCATION_UNCHANGED};
    if (count != 2 || operations[0].atom != DW_OP_call_frame_cfa || operations[1].atom != DW_OP_plus_uconst)
        return (struct location){LOCATION_OTHER};
    int64_t offset = (int64_t)operations[1].number;
    return (struct location){offset == (int32_t)offset ? LOCATION_SAVED : LOCATION_OTHER, (int32_t)offset};
}

/* The linker's expression: sp + 8 + (((ip & 15) >= threshold) << 3). */
static struct unwind_rule plt_rule(Dwarf_Frame *frame)
{
    static const uint8_t atoms[] = {DW_OP_breg7, DW_OP_breg16, DW_OP_lit15, DW_OP_and, 0,
                                    DW_OP_ge,    DW_OP_lit3,   DW_OP_shl,   DW_OP_plus};
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_frame_cfa(frame, &operations, &count) != 0 || count != ARRAY_SIZE(atoms))
        return unsupported;
    for (size_t i = 0; i < count; i++)
        if (atoms[i] && operations[i].atom != atoms[i])
            return unsupported;
    int threshold = operations[4].atom - DW_OP_lit0;
    if (operations[0].number != 8 || operations[1].number != 0 || threshold < 0 || threshold > 15)
        return unsupported;
    return (struct unwind_rule){.kind = UNWIND_PLT, .cfa_offset = threshold};
}

/* A large frame on arm64 has its saved registers at the bottom, too far from the CFA for 16 bits. */
static bool set_saved_offset(struct unwind_rule *rule, int64_t from_cfa)
{
    bool is_far = from_cfa != (int16_t)from_cfa;
    int64_t offset = from_cfa + (is_far ? rule->cfa_offset : 0);
    if (offset != (int16_t)offset)
        return false;
    rule->saved_offset = (int16_t)offset;
    rule->flags = (rule->flags & ~UNWIND_SAVED_LOW) | (is_far ? UNWIND_SAVED_LOW : 0);
    return true;
}

static void describe_fp(struct conversion *conversion, struct location fp, struct unwind_rule *rule)
{
    if (fp.kind == LOCATION_UNCHANGED)
        return;
    bool is_below_sp = rule->kind == UNWIND_FROM_SP && rule->cfa_offset < -fp.offset;
    if (fp.kind == LOCATION_SAVED && !is_below_sp) {
        bool fits = set_saved_offset(rule, fp.offset);
        rule->flags |= fits ? UNWIND_FP_SAVED : UNWIND_FP_LOST;
        conversion->fp_was_on_stack = true;
    } else if (fp.kind != LOCATION_SAVED || !conversion->fp_was_on_stack) {
        /* Below sp it was popped, which gcc does not say; unless it was saved there, in the red zone. */
        rule->flags |= UNWIND_FP_LOST;
    }
}

/* On arm64 one offset serves both registers, which a frame record holds side by side. */
static bool describe_link(struct location link, struct location fp, struct unwind_rule *rule)
{
    if (link.kind != LOCATION_SAVED)
        return link.kind == LOCATION_UNCHANGED;
    if (rule->flags & UNWIND_FP_SAVED && fp.offset != link.offset - 8)
        rule->flags = UNWIND_FP_LOST;
    rule->flags |= UNWIND_LINK_SAVED;
    return set_saved_offset(rule, link.offset - 8);
}

static struct unwind_rule rule_of(struct conversion *conversion, Dwarf_Frame *frame, int return_register,
                                  bool is_signal)
{
    const struct architecture *architecture = conversion->architecture;
    struct location return_address = locate(frame, return_register);
    if (is_signal)
        return (struct unwind_rule){.kind = UNWIND_SIGNAL};
    /* To libdw, any other register that holds the return address looks undefined. */
    bool has_link = architecture->link != NO_REGISTER;
    if (return_register != (has_link ? architecture->link : architecture->ip))
        return unsupported;
    if (return_address.kind == LOCATION_UNDEFINED)
        return (struct unwind_rule){.kind = UNWIND_OUTERMOST};
    if (!has_link && (return_address.kind != LOCATION_SAVED || return_address.offset != -8))
        return unsupported;
    unsigned base;
    int64_t offset;
    if (!cfi_frame_base(frame, &base, &offset))
        return has_link ? unsupported : plt_rule(frame);
    if ((base != architecture->sp && base != architecture->fp) || offset < 0 || offset > INT32_MAX)
        return unsupported;
    struct unwind_rule rule = {.kind = base == architecture->sp ? UNWIND_FROM_SP : UNWIND_FROM_FP,
                               .cfa_offset = (int32_t)offset};
    struct location fp = locate(frame, architecture->fp);
    describe_fp(conversion, fp, &rule);
    return !has_link || describe_link(return_address, fp, &rule) ? rule : unsupported;
}

/* Addresses must not decrease. A row replaces one at the same address. */
static void append_row(unwind_rows *rows, uint64_t address, struct unwind_rule rule)
{
    if (rows->count && vector_last(rows)->address == address)
        rows->count--;
    struct unwind_rule previous = rows->count ? vector_last(rows)->rule : (struct unwind_rule){0};
    if (memcmp(&previous, &rule, sizeof(rule)) != 0)
        vector_push(rows, (struct unwind_row){address, rule});
}

void unwind_memo_destroy(struct unwind_memo *memo)
{
    if (!memo)
        return;
    table_free(&memo->by_program);
    vector_free(&memo->rows);
    free(memo);
}

/* Adds the rows of the function's first `size` bytes to the memo. Past the bound on work they are
 * unsupported. */
static struct remembered remember(struct conversion *conversion, Dwarf_CFI *handle, uint64_t start,
                                  uint64_t size, size_t program_size)
{
    unwind_rows *rows = &conversion->binary->unwind_memo->rows;
    size_t first = rows->count;
    conversion->fp_was_on_stack = false;
    /* libdw runs the function's instructions from their start for each row. */
    for (uint64_t address = start, end; address < start + size; address = end) {
        AUTO_FREE Dwarf_Frame *frame = NULL;
        bool is_signal;
        conversion->work += program_size;
        if (program_size > MAX_CFI_ENTRY_BYTES || conversion->work > conversion->work_limit ||
            rows->count > MAX_UNWIND_ROWS || dwarf_cfi_addrframe(handle, address, &frame) != 0) {
            vector_push(rows, (struct unwind_row){address - start, unsupported});
            size = 0; /* which no other function will take for its own */
            break;
        }
        int return_register = dwarf_frame_info(frame, NULL, &end, &is_signal);
        vector_push(rows, (struct unwind_row){address - start,
                                              rule_of(conversion, frame, return_register, is_signal)});
        if (end <= address)
            break;
    }
    return (struct remembered){size, (uint32_t)first, (uint32_t)(rows->count - first)};
}

/* From `start`, which is later than the function's own if another overlaps it. */
static void convert_function(struct conversion *conversion, enum cfi_source source,
                             const struct interval *function, uint64_t start)
{
    struct binary *binary = conversion->binary;
    struct cfi_program program = cfi_program_of(binary, source, function);
    uint64_t end = MIN(function->end, conversion->end), size = end - MIN(start, end);
    struct remembered unshared = {0}, *known = &unshared;
    if (start == function->start)
        known = table_insert(&binary->unwind_memo->by_program, program.hash, NULL);
    if (known->size < size)
        *known = remember(conversion, cfi_table(binary, source)->handle, start, size, program.size);
    for (uint32_t i = 0; i < known->count; i++) {
        const struct unwind_row *row = &binary->unwind_memo->rows.items[known->first + i];
        if (row->address < size)
            append_row(conversion->rows, start + row->address, row->rule);
    }
    append_row(conversion->rows, function->end, (struct unwind_rule){0});
}

static void convert_table(struct conversion *conversion, enum cfi_source source)
{
    uint64_t done = 0;
    const intervals *functions = &cfi_table(conversion->binary, source)->functions;
    for (size_t i = intervals_first_from(functions, conversion->start);
         i < functions->count && functions->items[i].start < conversion->end; i++) {
        const struct interval *function = &functions->items[i];
        if (function->end > done && conversion->rows->count <= MAX_UNWIND_ROWS)
            convert_function(conversion, source, function, MAX(function->start, done));
        done = MAX(done, function->end);
    }
}

/* Fills the holes of `rows` from `lower`, which it frees. */
static void lay_over(unwind_rows *rows, unwind_rows *lower)
{
    unwind_rows upper = *rows;
    if (!upper.count || !lower->count) {
        *rows = upper.count ? upper : *lower;
        free(upper.count ? lower->items : upper.items);
        *lower = (unwind_rows){0};
        return;
    }
    *rows = (unwind_rows){0};
    vector_reserve(rows, upper.count + lower->count);
    struct unwind_rule upper_rule = {0}, lower_rule = {0};
    for (size_t i = 0, j = 0; i < upper.count || j < lower->count;) {
        bool is_upper =
            j == lower->count || (i < upper.count && upper.items[i].address <= lower->items[j].address);
        const struct unwind_row *row = is_upper ? &upper.items[i++] : &lower->items[j++];
        *(is_upper ? &upper_rule : &lower_rule) = row->rule;
        append_row(rows, row->address, upper_rule.kind != UNWIND_NONE ? upper_rule : lower_rule);
    }
    vector_free(&upper);
    vector_free(lower);
}

static void lay_over_known(struct binary *binary, unwind_rows *rows, bool overrides_cfi)
{
    size_t count;
    const struct known_range *ranges = unwind_known_ranges(binary, &count);
    unwind_rows known = {0}, one = {0};
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].overrides_cfi != overrides_cfi)
            continue;
        append_row(&one, ranges[i].start, ranges[i].rule);
        append_row(&one, ranges[i].end, (struct unwind_rule){0});
        lay_over(&known, &one);
    }
    lay_over(rows, &known);
}

static void lay_over_inferred(struct binary *binary, unwind_rows *rows, uint64_t start, uint64_t end)
{
    size_t count;
    const struct known_range *ranges = unwind_inferred_ranges(binary, &count);
    unwind_rows inferred = {0};
    for (size_t i = 0; i < count; i++) {
        if (ranges[i].end <= start || ranges[i].start >= end)
            continue;
        append_row(&inferred, ranges[i].start, ranges[i].rule);
        append_row(&inferred, ranges[i].end, (struct unwind_rule){0});
    }
    lay_over(rows, &inferred);
}

/* The rows are right from `start` to `end`, and may reach further. */
static void convert(struct binary *binary, uint64_t start, uint64_t end, uint64_t work_limit,
                    unwind_rows *rows)
{
    unwind_rows layer = {0};
    struct conversion conversion = {binary, binary->architecture,    &layer, start,
                                    end,    .work_limit = work_limit};
    if (!binary->unwind_memo) {
        binary->unwind_memo = NEW(struct unwind_memo);
        binary->unwind_memo->by_program = TABLE_OF(struct remembered);
    }
    rows->count = 0;
    lay_over_known(binary, rows, true);
    for (enum cfi_source source = 0; source < CFI_SOURCE_COUNT; source++) {
        convert_table(&conversion, source);
        lay_over(rows, &layer);
    }
    lay_over_known(binary, rows, false);
    lay_over_inferred(binary, rows, start, end);
}

int unwind_rules_convert(struct binary *binary, unwind_rows *rows)
{
    convert(binary, 0, UINT64_MAX, MAX_CFI_WORK, rows);
    cfi_release_cache(binary);
    unwind_memo_destroy(TAKE(binary->unwind_memo));
    if (rows->count <= MAX_UNWIND_ROWS)
        return 0;
    vector_free(rows);
    return fail(-EFBIG, "%s has over 16 million unwind rules", binary->path);
}

void unwind_rules_convert_part(struct binary *binary, uint64_t start, uint64_t end, unwind_rows *rows)
{
    unwind_rows all = {0};
    convert(binary, start, end, MAX_CFI_WORK / PART_WORK_SHARE, &all);
    rows->count = 0;
    vector_push(rows, (struct unwind_row){start});
    vector_for_each(row, &all) {
        if (row->address <= start)
            rows->items[0].rule = row->rule;
        else if (row->address < end)
            vector_push(rows, *row);
    }
    vector_free(&all);
}

void unwind_rules_prepare(struct binary *binary)
{
    unwind_rows none = {0};
    convert(binary, 0, 0, 0, &none);
    vector_free(&none);
}

void unwind_rules_adopt(struct binary *binary, struct binary *prepared)
{
    cfi_adopt(binary, prepared);
    binary_close(prepared);
}

bool unwind_rules_code_range(const struct binary *binary, uint64_t *start, uint64_t *end)
{
    *start = UINT64_MAX;
    *end = 0;
    vector_for_each(segment, &binary->segments) {
        if (segment->p_flags & PF_X) {
            *start = MIN(*start, segment->p_vaddr);
            *end = MAX(*end, segment->p_vaddr + segment->p_filesz);
        }
    }
    return *start < *end;
}

static size_t section_size(const struct elf_file *file, const char *name)
{
    struct section section;
    return file && elf_file_find_section(file, name, &section)
               ? MIN(section.header.sh_size, MAX_SECTION_BYTES)
               : 0;
}

size_t unwind_rules_source_size(struct binary *binary)
{
    size_t size = section_size(binary->file, ".eh_frame");
    if (binary->is_go)
        return size;
    size +=
        section_size(binary->file, ".debug_frame") ?: section_size(debug_file_local(binary), ".debug_frame");
    /* Inferring rules takes about as long for each byte of code. */
    size_t code_size = section_size(binary->file, ".text");
    return size < code_size / 64 && code_size <= MAX_FUNCTION_BYTES ? code_size : size;
}
