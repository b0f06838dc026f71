#include "binary/unwind_go.h"

#include "base/text.h"
#include "binary/go_table.h"
#include "binary/instruction.h"

enum {
    WORD_BYTES = 8,
    MAX_SWITCHING_BYTES = 64 << 10,  /* of a function that moves the stack pointer by itself */
    MAX_SWITCHING_STEPS_BYTES = 512, /* of its frame sizes, which are searched for each instruction */
    MAX_FRAME_BYTES = 1 << 30
};

/* What may have happened on the way to an instruction. */
enum {
    IS_REACHED = 1 << 0,
    HAS_MOVED_SP = 1 << 1, /* so that the table's frame size no longer holds */
    HAS_SET_FP = 1 << 2,
    HAS_LOST_FP = 1 << 3 /* by setting it a second time */
};

static void add_range(known_ranges *ranges, uint64_t start, uint64_t end, struct unwind_rule rule)
{
    struct known_range *last = ranges->count ? vector_last(ranges) : NULL;
    start = last ? MAX(start, last->end) : start;
    if (start >= end || rule.kind == UNWIND_NONE)
        return;
    if (last && last->end == start && memcmp(&last->rule, &rule, sizeof(rule)) == 0)
        last->end = end;
    else
        vector_push(ranges, (struct known_range){start, end, rule});
}

static bool is_named(const struct go_function *function, const char *name)
{
    return strcmp(function->name, name) == 0;
}

/* A frame starts with the caller's frame pointer. */
static struct unwind_rule rule_of_size(int32_t size)
{
    if (size < 0 || size > MAX_FRAME_BYTES)
        return (struct unwind_rule){.kind = UNWIND_NONE};
    return (struct unwind_rule){size + WORD_BYTES, size ? -2 * WORD_BYTES : 0, UNWIND_FROM_SP,
                                size ? UNWIND_FP_SAVED : 0};
}

static void add_plain(const struct go_function *function, known_ranges *ranges)
{
    /* A signal handler makes it seem that the interrupted instruction has called these. */
    bool is_injected = is_named(function, "runtime.asyncPreempt") || is_named(function, "runtime.sigpanic") ||
                       is_named(function, "runtime.sigpanic0");
    bool has_frame = false;
    for (struct go_values sizes = go_function_frame_sizes(function);
         go_values_next(&sizes) && sizes.start < function->end;) {
        struct unwind_rule rule = rule_of_size(sizes.value);
        rule.flags |= is_injected ? UNWIND_INTERRUPTS : 0;
        /* Before Go 1.21 the frame pointer is saved only by the instruction after the one that makes room. */
        if (!has_frame && sizes.value > WORD_BYTES)
            add_range(ranges, sizes.start, sizes.start + 1,
                      (struct unwind_rule){rule.cfa_offset, 0, rule.kind, rule.flags & ~UNWIND_FP_SAVED});
        has_frame |= sizes.value > 0;
        add_range(ranges, sizes.start, MIN(sizes.end, function->end), rule);
    }
}

/* The displacement of the first instruction that starts with these bytes and then has one of that size. */
static int16_t find_displacement(const struct code *code, const char *opcode, size_t size)
{
    struct instruction instruction;
    for (uint64_t next = code->start; code_decode(code, next, &instruction);
         next = instruction_end(&instruction)) {
        const uint8_t *bytes = code->bytes + (next - code->start);
        int16_t displacement = 0;
        if (instruction.length == strlen(opcode) + size && memcmp(bytes, opcode, strlen(opcode)) == 0) {
            memcpy(&displacement, bytes + strlen(opcode), MIN(size, sizeof(displacement)));
            return displacement;
        }
    }
    return 0;
}

/* Where a thread's structure has its goroutine, which moves between versions. systemstack() compares it. */
static int16_t goroutine_offset(struct binary *binary)
{
    struct go_function function;
    for (size_t i = 0; i < go_function_count(binary); i++) {
        if (go_function_by_index(binary, i, &function) && function.moves_sp &&
            is_named(&function, "runtime.systemstack")) {
            AUTO_CODE struct code code = code_read(binary, function.start, function.end);
            return find_displacement(&code, "\x48\x3b\x83", 4); /* cmp OFFSET(%rbx), %rax */
        }
    }
    return 0;
}

/* A function that moves the stack pointer by itself. */
struct switching {
    const struct go_function *function;
    struct code code;
    struct go_values sizes;
    struct unwind_rule
        call_rule; /* for its calls on the system stack, but for the frame's size; if it makes any */
};

/* Only three of the runtime's own functions have one. */
static struct unwind_rule call_rule_of(const struct switching *switching, int16_t goroutine)
{
    const struct go_function *function = switching->function;
    if (is_named(function, "runtime.asmcgocall")) {
        /* mov %rdi, OFFSET(%rsp) keeps the goroutine. The word below is for the use of its stack. */
        int16_t offset = find_displacement(&switching->code, "\x48\x89\x7c\x24", 1);
        if (offset >= WORD_BYTES)
            return (struct unwind_rule){WORD_BYTES, (int16_t)(offset - WORD_BYTES), UNWIND_GO_CALL_TO_C,
                                        UNWIND_SWITCHES_STACK};
    }
    bool grows = is_named(function, "runtime.morestack");
    if (goroutine && (grows || is_named(function, "runtime.systemstack")))
        return (struct unwind_rule){grows ? 0 : WORD_BYTES, goroutine, UNWIND_GO_SYSTEM_STACK,
                                    UNWIND_SWITCHES_STACK};
    return (struct unwind_rule){.kind = UNWIND_NONE};
}

static uint8_t state_after(struct go_values sizes, const struct instruction *instruction, uint8_t state)
{
    if (instruction->flow != FLOW_NEXT)
        return state;
    if (instruction->written & REGISTER_BIT(architecture_x86.fp))
        state |= state & HAS_SET_FP ? HAS_LOST_FP : HAS_SET_FP;
    if (instruction->sp_change != SP_ADDED ||
        (instruction->sp_offset &&
         (int64_t)go_value_at(sizes, instruction->address) - instruction->sp_offset !=
             go_value_at(sizes, instruction_end(instruction))))
        state |= HAS_MOVED_SP;
    return state;
}

/* Leaves a state at the first byte of each instruction. Further passes serve the jumps that lead back. */
static void follow_flow(struct go_values sizes, const struct code *code, uint8_t *states)
{
    states[0] = IS_REACHED;
    for (int pass = 0; pass < 3; pass++) {
        struct instruction instruction;
        for (uint64_t at = code->start; code_decode(code, at, &instruction);
             at = instruction_end(&instruction)) {
            uint8_t state = state_after(sizes, &instruction, states[at - code->start]);
            bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
            if (jumps && instruction.target - code->start < code->end - code->start)
                states[instruction.target - code->start] |= state;
            if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_CALL ||
                instruction.flow == FLOW_BRANCH)
                states[instruction_end(&instruction) - code->start] |= state;
        }
    }
}

static struct unwind_rule rule_of_instruction(const struct switching *switching,
                                              const struct instruction *instruction, uint8_t state)
{
    const struct go_function *function = switching->function;
    int32_t size = go_value_at(switching->sizes, instruction->address);
    if (!(state & IS_REACHED) || size < 0 || size > MAX_FRAME_BYTES)
        return (struct unwind_rule){.kind = UNWIND_NONE};
    if (!(state & HAS_MOVED_SP) || instruction->flow == FLOW_RETURN)
        return rule_of_size(size);
    /* The scheduler has given the goroutine up, and so has a new thread its parent's stack. */
    if (is_named(function, "runtime.mcall") || is_named(function, "runtime.clone"))
        return (struct unwind_rule){.kind = UNWIND_OUTERMOST};
    struct unwind_rule rule = switching->call_rule;
    rule.cfa_offset += size;
    if (instruction->flow == FLOW_CALL && rule.kind != UNWIND_NONE)
        return rule;
    if (!size || !(state & HAS_SET_FP) || state & HAS_LOST_FP)
        return (struct unwind_rule){.kind = UNWIND_NONE};
    return (struct unwind_rule){2 * WORD_BYTES, -2 * WORD_BYTES, UNWIND_FROM_FP,
                                UNWIND_FP_SAVED | UNWIND_SWITCHES_STACK};
}

/* Assembly that switches stacks, or aligns the one that it is on. */
static void add_switching(const struct go_function *function, int16_t goroutine, known_ranges *ranges)
{
    if (function->end - function->start > MAX_SWITCHING_BYTES)
        return;
    AUTO_CODE struct code code = code_read(function->binary, function->start, function->end);
    AUTO_FREE uint8_t *states = xcalloc(code.end - code.start + 1, 1);
    struct switching switching = {function, code, go_function_frame_sizes(function)};
    struct bytes *steps = &switching.sizes.rest;
    steps->end = steps->start + MIN(steps->end - steps->start, MAX_SWITCHING_STEPS_BYTES);
    switching.call_rule = call_rule_of(&switching, goroutine);
    follow_flow(switching.sizes, &code, states);
    struct instruction instruction;
    for (uint64_t at = code.start; code_decode(&code, at, &instruction); at = instruction_end(&instruction))
        add_range(ranges, at, instruction_end(&instruction),
                  rule_of_instruction(&switching, &instruction, states[at - code.start]));
}

/* `goroutine` is what goroutine_offset() gives. Only a function that moves sp needs it. */
static void add_function(const struct go_function *function, int16_t goroutine, known_ranges *ranges)
{
    if (text_starts_with(function->name, "runtime.sigreturn")) {
        /* A handler returns to its first byte, so the padding before it is looked up. */
        if (ranges->count && vector_last(ranges)->end == function->start &&
            --vector_last(ranges)->end == vector_last(ranges)->start)
            ranges->count--;
        add_range(ranges, function->start - 1, function->end, (struct unwind_rule){.kind = UNWIND_SIGNAL});
    } else if (function->is_outermost && !is_named(function, "runtime.sigtramp")) {
        add_range(ranges, function->start, function->end, (struct unwind_rule){.kind = UNWIND_OUTERMOST});
    } else if (function->moves_sp) {
        add_switching(function, goroutine, ranges);
    } else {
        add_plain(function, ranges);
    }
}

bool unwind_go_applies(struct binary *binary)
{
    return binary->architecture == &architecture_x86 && go_function_count(binary);
}

void unwind_go_add_ranges(struct binary *binary, known_ranges *ranges)
{
    if (!unwind_go_applies(binary))
        return;
    int16_t goroutine = goroutine_offset(binary);
    struct go_function function;
    uint64_t done = 0;
    /* Only functions that are in the file's code, and do not overlap: that bounds the work of a damaged
     * table. */
    for (size_t i = 0; i < go_function_count(binary) && ranges->count < MAX_UNWIND_ROWS; i++) {
        if (go_function_by_index(binary, i, &function) && function.start >= done &&
            binary_segment_at(binary, function.end - 1, PF_X)) {
            add_function(&function, goroutine, ranges);
            done = function.end;
        }
    }
}

struct unwind_rule unwind_go_rule_at(struct binary *binary, uint64_t address)
{
    struct unwind_rule rule = {.kind = UNWIND_NONE};
    struct go_function function, next;
    if (!unwind_go_applies(binary) || !go_function_at(binary, address, &function))
        return rule;
    known_ranges ranges = {0};
    add_function(&function, function.moves_sp ? goroutine_offset(binary) : 0, &ranges);
    if (address + 1 == function.end && go_function_at(binary, function.end, &next))
        add_function(&next, 0, &ranges);
    vector_for_each(range, &ranges)
        if (address >= range->start && address < range->end)
            rule = range->rule;
    vector_free(&ranges);
    return rule;
}
