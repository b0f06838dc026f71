#include "binary/unwind_inferred.h"

#include "base/table.h"
#include "binary/cfi.h"
#include "binary/instruction.h"
#include "binary/plt.h"
#include "binary/unwind_go.h"

enum {
    WORD_BYTES = 8,
    MAX_FRAME_BYTES = 1 << 30,
    SMALLEST_HOLE = 64,    /* anything less is padding */
    WORTHWHILE_SHARE = 32, /* infer if one part in this many of the code has no rules */
    STEPS_PER_BYTE = 2
};

struct unwind_inferred {
    known_ranges ranges;
};

/* Before an instruction. Depths count down from the CFA; 0 means unknown. */
struct frame {
    int32_t sp_depth, fp_depth;
    int32_t saved_fp_depth; /* 0 while the caller's is still in the register */
    int32_t is_outermost;
};

struct visit {
    uint64_t address;
    struct frame frame;
    uint8_t length;
};

struct inference {
    struct binary *binary;
    struct code code;
    struct table entries; /* of functions; the values are unused */
    struct table visits;  /* by address */
    VECTOR(struct visit) pending;
    VECTOR(uint64_t) visited; /* from the current entry */
    uint64_t steps_left;
};

static const struct frame at_entry = {.sp_depth = WORD_BYTES};

void unwind_inferred_destroy(struct unwind_inferred *inferred)
{
    if (inferred)
        vector_free(&inferred->ranges);
    free(inferred);
}

static bool needs_rules(const struct inference *inference, uint64_t address)
{
    return address >= inference->code.start && address < inference->code.end &&
           !cfi_function_at(inference->binary, address);
}

static void add_entry(struct inference *inference, uint64_t address)
{
    if (needs_rules(inference, address))
        table_insert(&inference->entries, address, NULL);
}

/* Whether any of the bytes could be a call, or a lea from the ip, that leads to code without rules. */
static bool may_name_entries(const struct inference *inference, uint64_t start, uint64_t end)
{
    const struct code *code = &inference->code;
    for (uint64_t address = start; address + 1 + sizeof(int32_t) <= MIN(end, code->end); address++) {
        const uint8_t *bytes = code->bytes + (address - code->start);
        bool is_lea = address > start && bytes[-1] == 0x8d && (bytes[0] & 0xc7) == 0x05;
        if (bytes[0] != 0xe8 && !is_lea)
            continue;
        int32_t distance;
        memcpy(&distance, bytes + 1, sizeof(distance));
        if (needs_rules(inference, address + 1 + sizeof(distance) + (uint64_t)distance))
            return true;
    }
    return false;
}

/* What has a name, is called, or has its address taken. */
static void find_entries(struct inference *inference)
{
    size_t count;
    const struct symbol *symbols = binary_symbols(inference->binary, &count);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].is_function && !strstr(symbols[i].name, ".cold"))
            add_entry(inference, symbols[i].address);
    struct instruction instruction;
    for (uint64_t next = inference->code.start, checked_until = 0; next < inference->code.end;) {
        /* Decoding is slow, and in a file that has rules for most of its code, seldom finds anything. */
        const struct interval *function =
            next < checked_until ? NULL : cfi_function_at(inference->binary, next);
        if (function) {
            checked_until = function->end;
            if (!may_name_entries(inference, next, function->end)) {
                next = function->end;
                continue;
            }
        }
        bool is_decoded = code_decode(&inference->code, next, &instruction);
        next += MAX(instruction.length, 1);
        if (!is_decoded)
            continue;
        if (instruction.flow == FLOW_CALL)
            add_entry(inference, instruction.target);
        else if (!instruction.reads_reference && !instruction.reads_table)
            add_entry(inference, instruction.reference);
    }
}

static bool step_sp(const struct instruction *instruction, struct frame *frame)
{
    int32_t from = instruction->sp_change == SP_FROM_FP ? frame->fp_depth : frame->sp_depth;
    int64_t depth = (int64_t)from - instruction->sp_offset;
    bool is_known = from && instruction->sp_change != SP_UNKNOWN;
    frame->sp_depth = is_known ? (int32_t)depth : 0;
    return !is_known || (depth >= WORD_BYTES && depth < MAX_FRAME_BYTES);
}

/* Fails on code that does not keep to the calling convention. */
static bool step(const struct architecture *architecture, const struct instruction *instruction,
                 struct frame *frame)
{
    if (frame->is_outermost || instruction->flow != FLOW_NEXT)
        return true;
    if (!step_sp(instruction, frame))
        return false;
    if (instruction->pushes_fp && !frame->saved_fp_depth) {
        frame->saved_fp_depth = frame->sp_depth;
        return frame->sp_depth && frame->sp_depth <= INT16_MAX;
    }
    if (!(instruction->written & REGISTER_BIT(architecture->fp)))
        return true;
    /* The convention marks a thread's first frame by clearing the frame pointer, unsaved. */
    if (!frame->saved_fp_depth) {
        *frame = (struct frame){.is_outermost = true};
        return instruction->clears_register;
    }
    frame->fp_depth = instruction->move_from == architecture->sp ? frame->sp_depth : 0;
    if (instruction->pops_fp && frame->sp_depth + WORD_BYTES == frame->saved_fp_depth)
        frame->saved_fp_depth = 0;
    return frame->sp_depth || frame->fp_depth;
}

static bool is_balanced(const struct frame *frame)
{
    return frame->is_outermost || memcmp(frame, &at_entry, sizeof(at_entry)) == 0;
}

/* Keeps what holds on both paths. */
static bool merge(struct frame *known, const struct frame *other)
{
    known->sp_depth = known->sp_depth == other->sp_depth ? known->sp_depth : 0;
    known->fp_depth = known->fp_depth == other->fp_depth ? known->fp_depth : 0;
    return known->is_outermost == other->is_outermost && known->saved_fp_depth == other->saved_fp_depth &&
           (known->is_outermost || known->sp_depth || known->fp_depth);
}

static bool jump_to(struct inference *inference, uint64_t address, struct frame frame)
{
    if (table_find(&inference->entries, address) || !needs_rules(inference, address))
        return is_balanced(&frame);
    vector_push(&inference->pending, (struct visit){address, frame});
    return true;
}

static bool never_returns(struct binary *binary, uint64_t callee)
{
    static const char *const names[] = {"abort",         "exit",          "_exit",
                                        "_Exit",         "pthread_exit",  "longjmp",
                                        "siglongjmp",    "__assert_fail", "__stack_chk_fail",
                                        "__chk_fail",    "__longjmp_chk", "__cxa_throw",
                                        "__cxa_rethrow", "_Unwind_Resume"};
    const struct symbol *symbol = binary_function_at(binary, callee);
    const char *name = symbol ? symbol->name : plt_stub_name(binary, callee);
    for (size_t i = 0; name && i < ARRAY_SIZE(names); i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* After a call that never returns comes another function, or padding and then one. */
static void fall_through(struct inference *inference, const struct instruction *instruction,
                         struct frame frame, bool distrusts_padding)
{
    struct instruction next;
    uint64_t address = instruction_end(instruction);
    if (table_find(&inference->entries, address) || !needs_rules(inference, address))
        return;
    if (instruction->flow == FLOW_CALL &&
        (never_returns(inference->binary, instruction->target) ||
         (distrusts_padding && code_decode(&inference->code, address, &next) && next.is_padding)))
        return;
    vector_push(&inference->pending, (struct visit){address, frame});
}

static bool visit_instruction(struct inference *inference, struct visit visit, bool distrusts_padding)
{
    struct instruction instruction;
    if (!code_decode(&inference->code, visit.address, &instruction))
        return false;
    bool is_new;
    struct visit *known = table_insert(&inference->visits, visit.address, &is_new);
    if (is_new) {
        *known = (struct visit){visit.address, visit.frame, instruction.length};
        vector_push(&inference->visited, visit.address);
    } else {
        struct frame before = known->frame, merged = before;
        if (!merge(&merged, &visit.frame))
            return false;
        if (memcmp(&before, &merged, sizeof(before)) == 0)
            return true;
        known->frame = merged;
    }
    struct frame frame = known->frame;
    if (!step(inference->code.architecture, &instruction, &frame))
        return false;
    if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_CALL || instruction.flow == FLOW_BRANCH)
        fall_through(inference, &instruction, frame, distrusts_padding);
    if (instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH)
        return jump_to(inference, instruction.target, frame);
    return instruction.flow != FLOW_RETURN || is_balanced(&frame);
}

/* On failure, forgets all that it learned from this entry. */
static bool trace_function(struct inference *inference, uint64_t entry, bool distrusts_padding)
{
    inference->pending.count = inference->visited.count = 0;
    vector_push(&inference->pending, (struct visit){entry, at_entry});
    bool is_sound = true;
    while (is_sound && inference->pending.count) {
        struct visit visit = inference->pending.items[--inference->pending.count];
        is_sound = inference->steps_left && visit_instruction(inference, visit, distrusts_padding);
        inference->steps_left -= inference->steps_left > 0;
    }
    for (size_t i = 0; !is_sound && i < inference->visited.count; i++)
        table_remove(&inference->visits, inference->visited.items[i]);
    return is_sound;
}

static struct unwind_rule rule_of(const struct frame *frame)
{
    if (frame->is_outermost)
        return (struct unwind_rule){.kind = UNWIND_OUTERMOST};
    return (struct unwind_rule){.kind = frame->sp_depth ? UNWIND_FROM_SP : UNWIND_FROM_FP,
                                .cfa_offset = frame->sp_depth ?: frame->fp_depth,
                                .flags = frame->saved_fp_depth ? UNWIND_FP_SAVED : 0,
                                .saved_offset = (int16_t)-frame->saved_fp_depth};
}

/* "mov $15, %rax; syscall", which is rt_sigreturn. */
static size_t signal_trampoline_size(const struct code *code, uint64_t address)
{
    static const uint8_t bytes[] = {0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05};
    bool is_there = address < code->end && code->end - address >= sizeof(bytes) &&
                    memcmp(code->bytes + (address - code->start), bytes, sizeof(bytes)) == 0;
    return is_there ? sizeof(bytes) : 0;
}

static void collect_ranges(const struct inference *inference, struct unwind_inferred *inferred)
{
    for (uint64_t address = inference->code.start; address < inference->code.end;) {
        const struct visit *visit = table_find(&inference->visits, address);
        const struct interval *function = visit ? NULL : cfi_function_at(inference->binary, address);
        address = function ? MIN(function->end, inference->code.end) - 1 : address;
        struct known_range range = {address, address + (visit ? visit->length : 1)};
        /* A handler returns to the trampoline's first byte, so the byte before it is looked up. */
        size_t trampoline_size = signal_trampoline_size(&inference->code, range.end);
        if (trampoline_size && table_find(&inference->entries, range.end))
            range = (struct known_range){address, range.end + trampoline_size, {.kind = UNWIND_SIGNAL}};
        else if (visit)
            range.rule = rule_of(&visit->frame);
        struct known_range *last = inferred->ranges.count ? vector_last(&inferred->ranges) : NULL;
        if (last && last->end == address && memcmp(&last->rule, &range.rule, sizeof(range.rule)) == 0)
            last->end = range.end;
        else if (range.rule.kind != UNWIND_NONE)
            vector_push(&inferred->ranges, range);
        address = range.end;
    }
}

static bool is_worth_inferring(struct binary *binary, const GElf_Shdr *text)
{
    if (binary->architecture != &architecture_x86 || binary->is_go || text->sh_size > MAX_FUNCTION_BYTES)
        return false;
    uint64_t covered = 0;
    for (enum cfi_source source = 0; source < CFI_SOURCE_COUNT; source++) {
        uint64_t previous_end = 0;
        vector_for_each(function, &cfi_table(binary, source)->functions) {
            bool follows_padding = function->start - previous_end < SMALLEST_HOLE;
            covered += function->end - (follows_padding ? previous_end : function->start);
            previous_end = function->end;
        }
    }
    return covered < text->sh_size - text->sh_size / WORTHWHILE_SHARE;
}

static void infer(struct binary *binary, struct unwind_inferred *inferred)
{
    struct section text;
    if (!elf_file_find_section(binary->file, ".text", &text) || !is_worth_inferring(binary, &text.header))
        return;
    struct inference inference = {
        .binary = binary,
        .code = code_read(binary, text.header.sh_addr, text.header.sh_addr + text.header.sh_size),
        .entries = TABLE_OF(uint64_t),
        .visits = TABLE_OF(struct visit),
        .steps_left = text.header.sh_size * STEPS_PER_BYTE};
    find_entries(&inference);
    table_for_each(uint64_t, entry, &inference.entries)
        if (!trace_function(&inference, table_key_of(entry), false))
            trace_function(&inference, table_key_of(entry), true);
    collect_ranges(&inference, inferred);
    code_free(&inference.code);
    table_free(&inference.entries);
    table_free(&inference.visits);
    vector_free(&inference.pending);
    vector_free(&inference.visited);
}

const struct known_range *unwind_inferred_ranges(struct binary *binary, size_t *count)
{
    if (!binary->unwind_inferred) {
        binary->unwind_inferred = NEW(struct unwind_inferred);
        infer(binary, binary->unwind_inferred);
        unwind_go_add_ranges(binary, &binary->unwind_inferred->ranges);
    }
    *count = binary->unwind_inferred->ranges.count;
    return binary->unwind_inferred->ranges.items;
}
