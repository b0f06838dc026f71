#include "binary/throwing.h"

#include <dlfcn.h>
#include <dwarf.h>

#include "base/table.h"
#include "base/text.h"
#include "binary/cfi.h"
#include "binary/instruction.h"
#include "binary/plt.h"

enum {
    /* A handler for running out of memory is called near the top. Deeper down are an allocator's own hooks.
     */
    CALLBACK_DEPTH = 2,
    MAX_SEARCHED_BYTES = 1 << 15,
    MAX_TABLE_BYTES = 4096
};

struct visit {
    uint64_t start, end;
    unsigned depth;
};

struct search {
    struct binary *binary;
    VECTOR(struct visit) visits; /* nearest first */
    struct table seen;
    enum throwing result;
};

static bool is_thrower(const char *name)
{
    static const char *const throwers[] = {
        "__cxa_throw", "__cxa_rethrow", "_Unwind_RaiseException", "_ZSt17rethrow_exception",
        "_Znwm",       "_Znam"};
    for (size_t i = 0; i < ARRAY_SIZE(throwers); i++)
        if (text_starts_with(name, throwers[i]))
            return !strstr(name, "nothrow");
    /* The C++ libraries' own helpers, such as std::__throw_bad_alloc(). */
    return text_starts_with(name, "_Z") && strstr(name, "__throw_");
}

static void raise_result(struct search *search, enum throwing throwing)
{
    search->result = MAX(search->result, throwing);
}

static void visit_later(struct search *search, uint64_t address, unsigned depth)
{
    /* Code without an unwind entry ends any exception that reaches it, traced or not. */
    const struct interval *entry = cfi_function_at(search->binary, address);
    bool is_new = false;
    if (entry)
        table_insert(&search->seen, entry->start, &is_new);
    if (is_new)
        vector_push(&search->visits, (struct visit){entry->start, entry->end, depth});
}

static void follow(struct search *search, const struct instruction *transfer, unsigned depth)
{
    struct binary *binary = search->binary;
    const char *imported = transfer->reads_reference ? plt_slot_name(binary, transfer->reference)
                                                     : plt_stub_name(binary, transfer->target);
    const struct symbol *local =
        imported ? binary_find_symbol(binary, imported) : binary_function_at(binary, transfer->target);
    const char *name = imported ? imported : local ? local->name : "";
    /* Our own C library tells which imports are from the target's, and those throw nothing. */
    bool is_unseen = imported ? !dlsym(RTLD_DEFAULT, imported) : transfer->flow == FLOW_CALL;
    if (is_thrower(name))
        raise_result(search, THROWING_SEEN);
    else if (imported ? local != NULL : transfer->target != 0)
        visit_later(search, imported ? local->address : transfer->target,
                    depth + (transfer->flow == FLOW_CALL));
    else if (is_unseen && depth < CALLBACK_DEPTH)
        raise_result(search, THROWING_BY_CALLBACK);
}

/* A function's exception table. Reading past the end of what was copied gives zeros. */
struct cursor {
    uint8_t bytes[MAX_TABLE_BYTES];
    size_t size, next;
};

static uint8_t take_byte(struct cursor *cursor)
{
    return cursor->next++ < cursor->size ? cursor->bytes[cursor->next - 1] : 0;
}

static uint64_t take_number(struct cursor *cursor, uint8_t encoding)
{
    uint64_t number = 0;
    for (unsigned i = 0; i < (encoding == DW_EH_PE_uleb128 ? 9 : 4); i++) {
        uint8_t byte = take_byte(cursor);
        number |= encoding == DW_EH_PE_uleb128 ? (uint64_t)(byte & 0x7f) << 7 * i : (uint64_t)byte << 8 * i;
        if (encoding == DW_EH_PE_uleb128 && !(byte & 0x80))
            break;
    }
    return number;
}

/*
 * An exception from a call that the table does not list ends the program; that is how GCC compiles noexcept.
 * A listed call may have a handler, but we do not work out what that catches.
 */
static bool lets_exception_out(struct cursor *table, uint64_t call_offset)
{
    table->next = 0;
    if (!table->size || take_byte(table) != DW_EH_PE_omit)
        return true;
    if (take_byte(table) != DW_EH_PE_omit)
        take_number(table, DW_EH_PE_uleb128); /* where the types are */
    uint8_t encoding = take_byte(table);
    uint64_t length = take_number(table, DW_EH_PE_uleb128), end = table->next + length;
    if ((encoding != DW_EH_PE_uleb128 && encoding != DW_EH_PE_udata4) || end > table->size)
        return true;
    while (table->next < end) {
        uint64_t start = take_number(table, encoding), size = take_number(table, encoding);
        if (call_offset - start < size)
            return true;
        take_number(table, encoding);         /* the landing pad */
        take_number(table, DW_EH_PE_uleb128); /* the action */
    }
    return false;
}

static void search_function(struct search *search, struct visit visit)
{
    struct cursor table;
    uint64_t table_address = cfi_exception_table(search->binary, visit.start);
    table.size =
        table_address ? binary_read(search->binary, table_address, table.bytes, sizeof(table.bytes)) : 0;
    AUTO_CODE struct code code = code_read(search->binary, visit.start, visit.end);
    struct instruction instruction;
    for (uint64_t next = visit.start; code_decode(&code, next, &instruction);
         next = instruction_end(&instruction)) {
        bool is_jump = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
        bool leaves = instruction.flow == FLOW_INDIRECT_JUMP ||
                      (is_jump && (instruction.target < visit.start || instruction.target >= visit.end));
        if (leaves ||
            (instruction.flow == FLOW_CALL && lets_exception_out(&table, instruction.address - visit.start)))
            follow(search, &instruction, visit.depth);
    }
}

enum throwing throwing_of(struct binary *binary, const struct symbol *function)
{
    struct search search = {binary, .seen = TABLE_OF(char)};
    visit_later(&search, function->address, 0);
    uint64_t bytes = 0;
    for (size_t i = 0;
         i < search.visits.count && search.result != THROWING_SEEN && bytes < MAX_SEARCHED_BYTES; i++) {
        struct visit visit = search.visits.items[i];
        visit.end = MIN(visit.end, visit.start + MAX_SEARCHED_BYTES);
        bytes += visit.end - visit.start;
        search_function(&search, visit);
    }
    vector_free(&search.visits);
    table_free(&search.seen);
    return search.result;
}
