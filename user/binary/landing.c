#include "binary/landing.h"

#include <Zydis/Zydis.h>

enum label {
    LABEL_SLOW,
    LABEL_REPLAY,
    LABEL_PASS,
    LABEL_QUIET,
    LABEL_ENCLOSE,
    LABEL_RETURNED,
    LABEL_LEAVE,
    LABEL_WORDS,
    LABEL_COUNT
};

/* What follows the code. */
struct landing_words {
    uint64_t description, enter, leave, pad, replay, returned;
    struct hook_function function;
    uint64_t end; /* not 0, so that nothing takes the last bytes for free room */
};

enum {
    WORD = 8,
    /* How far the stack pointer is below the entry's, when the stub has the call. */
    CALL_DEPTH = sizeof(struct hook_call) - WORD,
    /* Where a pad finds what to call, and where to go afterwards. */
    PAD_CALLEE = HOOK_STACK_ARGUMENTS * WORD,
    PAD_SEQUEL = PAD_CALLEE + WORD
};

_Static_assert(PAD_SEQUEL + WORD + sizeof(struct hook_call) <= PAD_LEAST_FRAME, "a pad's frame");

/* Every jump has 32 bits, so the second of two passes finds each label where the first has put it. */
struct assembler {
    struct machine_code code;
    uint64_t origin, labels[LABEL_COUNT];
    bool has_failed;
};

#define REG(name) ((ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_##name})
#define NUMBERED(number)                                                                                     \
    ((ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_REGISTER, .reg.value = ZYDIS_REGISTER_RAX + (number)})
#define ARGUMENT(index) NUMBERED(hook_argument_register((unsigned)(index)))
#define IMM(value) ((ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_IMMEDIATE, .imm.s = (int64_t)(value)})
#define SIZED(bytes, name, offset)                                                                           \
    ((ZydisEncoderOperand){                                                                                  \
        ZYDIS_OPERAND_TYPE_MEMORY,                                                                           \
        .mem = {ZYDIS_REGISTER_##name, .displacement = (int64_t)(offset), .size = (bytes)}})
#define MEM(name, offset) SIZED(WORD, name, offset)
#define WORD_AT(member) MEM(RIP, out->labels[LABEL_WORDS] + offsetof(struct landing_words, member))
#define EMIT(name, ...)                                                                                      \
    emit(out, ZYDIS_MNEMONIC_##name, (const ZydisEncoderOperand[]){__VA_ARGS__},                             \
         ARRAY_SIZE(((const ZydisEncoderOperand[]){__VA_ARGS__})))

static uint64_t here(const struct assembler *out)
{
    return out->origin + out->code.size;
}

static void append(struct assembler *out, const void *bytes, size_t size)
{
    out->has_failed |= size > sizeof(out->code.bytes) - out->code.size;
    if (out->has_failed)
        return;
    memcpy(out->code.bytes + out->code.size, bytes, size);
    out->code.size += size;
}

/* Returns false, and emits nothing, if it cannot be encoded. Operands relative to the ip are given whole. */
static bool try_emit(struct assembler *out, ZydisEncoderRequest request)
{
    request.machine_mode = ZYDIS_MACHINE_MODE_LONG_64;
    uint8_t bytes[ZYDIS_MAX_INSTRUCTION_LENGTH];
    ZyanUSize size = sizeof(bytes);
    if (ZYAN_FAILED(ZydisEncoderEncodeInstructionAbsolute(&request, bytes, &size, here(out))))
        return false;
    append(out, bytes, size);
    return true;
}

static void emit(struct assembler *out, ZydisMnemonic mnemonic, const ZydisEncoderOperand *operands,
                 size_t count)
{
    ZydisEncoderRequest request = {.mnemonic = mnemonic, .operand_count = (uint8_t)count};
    for (size_t i = 0; i < count; i++)
        request.operands[i] = operands[i];
    out->has_failed |= !try_emit(out, request);
}

static bool is_in_reach(uint64_t from, uint64_t to)
{
    return to - from + INT32_MAX - LANDING_MAX_SIZE < 2ULL * (INT32_MAX - LANDING_MAX_SIZE);
}

static void jump(struct assembler *out, ZydisMnemonic mnemonic, uint64_t target)
{
    out->has_failed |= !is_in_reach(out->origin, target) ||
                       !try_emit(out, (ZydisEncoderRequest){.mnemonic = mnemonic,
                                                            .branch_type = ZYDIS_BRANCH_TYPE_NEAR,
                                                            .branch_width = ZYDIS_BRANCH_WIDTH_32,
                                                            .operand_count = 1,
                                                            .operands = {IMM(target)}});
}

static void mark(struct assembler *out, enum label label)
{
    out->labels[label] = here(out);
}

static void move_sp(struct assembler *out, int64_t bytes)
{
    if (bytes)
        EMIT(LEA, REG(RSP), MEM(RSP, bytes));
}

static void undo_prologue(struct assembler *out, const struct hook_site *site)
{
    for (int number = 0; number < HOOK_REGISTERS; number++)
        if (site->values[number].place == VALUE_IN_REGISTER)
            EMIT(MOV, NUMBERED(number), NUMBERED(site->values[number].where));
    for (int number = 0; number < HOOK_REGISTERS; number++)
        if (site->values[number].place == VALUE_ON_STACK)
            EMIT(MOV, NUMBERED(number), MEM(RSP, site->depth - site->values[number].where));
    move_sp(out, site->depth);
}

/* A copy of the function up to and with the displaced instruction. */
static void replay_prologue(struct assembler *out, const struct landing_request *request)
{
    const uint8_t *code = request->function->sites.code;
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecodedInstruction info;
    for (unsigned offset = 0; offset < request->site->end; offset += info.length) {
        if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, NULL, code + offset,
                                                      HOOK_PROLOGUE_BYTES - offset, &info))) {
            out->has_failed = true;
            return;
        }
        uint64_t next = request->entry + offset + info.length;
        uint8_t copy[ZYDIS_MAX_INSTRUCTION_LENGTH];
        memcpy(copy, code + offset, info.length);
        if (info.mnemonic == ZYDIS_MNEMONIC_CALL) {
            EMIT(PUSH, IMM((int32_t)next));
            EMIT(MOV, SIZED(4, RSP, 4), IMM(next >> 32));
            jump(out, ZYDIS_MNEMONIC_JMP, next + info.raw.imm[0].value.u);
            return;
        }
        if (info.raw.imm[0].is_relative) {
            jump(out, info.mnemonic, next + info.raw.imm[0].value.u);
            continue;
        }
        if (info.attributes & ZYDIS_ATTRIB_IS_RELATIVE) {
            uint64_t target = next + (uint64_t)info.raw.disp.value;
            int32_t distance = (int32_t)(target - here(out) - info.length);
            out->has_failed |= !is_in_reach(out->origin, target) || info.address_width != 64;
            memcpy(copy + info.raw.disp.offset, &distance, sizeof(distance));
        }
        append(out, copy, info.length);
    }
    jump(out, ZYDIS_MNEMONIC_JMP, request->entry + request->site->end);
}

/* As samples_mask(). */
static void test_filter(struct assembler *out, const struct landing_request *request)
{
    const struct landing_links *links = request->links;
    EMIT(MOV, REG(RAX), ARGUMENT(request->function->block));
    EMIT(MOV, REG(R11), REG(RAX));
    EMIT(SHR, REG(RAX), IMM(22));
    EMIT(SHR, REG(R11), IMM(6));
    EMIT(IMUL, REG(EAX), REG(EAX), IMM(links->cell_factor));
    EMIT(ADD, REG(R11D), REG(EAX));
    EMIT(MOV, REG(RAX), IMM(links->masks));
    EMIT(AND, REG(R11D), SIZED(4, RAX, links->cell_mask - links->masks));
    EMIT(CMP,
         (ZydisEncoderOperand){ZYDIS_OPERAND_TYPE_MEMORY,
                               .mem = {ZYDIS_REGISTER_RAX, ZYDIS_REGISTER_R11, .scale = 2, .size = 2}},
         IMM(0));
    jump(out, ZYDIS_MNEMONIC_JNZ, out->labels[LABEL_SLOW]);
}

/* Through a register, so that two threads that share a counter cannot take it below 0 together. */
static void count_bytes(struct assembler *out, const struct landing_request *request)
{
    EMIT(MOV, REG(R11), REG(RSP));
    EMIT(SHR, REG(R11), IMM(HOOK_STACK_SHIFT));
    EMIT(IMUL, REG(R11D), REG(R11D), IMM(HOOK_STACK_FACTOR));
    EMIT(SHR, REG(R11D), IMM(HOOK_COUNTER_SHIFT));
    EMIT(AND, REG(R11D), IMM(HOOK_COUNTER_MASK));
    EMIT(MOV, REG(RAX), IMM(request->links->counters));
    EMIT(ADD, REG(R11), REG(RAX));
    EMIT(MOV, REG(RAX), ARGUMENT(request->function->size));
    if (request->function->count != NO_ARGUMENT)
        EMIT(IMUL, REG(RAX), ARGUMENT(request->function->count));
    EMIT(NEG, REG(RAX));
    EMIT(ADD, REG(RAX), MEM(R11, 0));
    jump(out, ZYDIS_MNEMONIC_JNB, out->labels[LABEL_SLOW]);
    EMIT(MOV, MEM(R11, 0), REG(RAX));
}

/* Any real allocator makes system calls, which change these two. A small function may leave them alone. */
static void restore_scratch(struct assembler *out, const struct hookable_function *function)
{
    if (!function->is_custom || !function->has_plain_arguments)
        return;
    EMIT(MOV, REG(RAX), MEM(RSP, -WORD));
    EMIT(MOV, REG(R11), MEM(RSP, -2 * WORD));
}

static void fast_path(struct assembler *out, const struct landing_request *request)
{
    const struct hookable_function *function = request->function;
    if (!function->has_plain_arguments) {
        jump(out, ZYDIS_MNEMONIC_JMP, out->labels[LABEL_SLOW]);
        return;
    }
    if (function->is_custom) {
        EMIT(MOV, MEM(RSP, -WORD), REG(RAX));
        EMIT(MOV, MEM(RSP, -2 * WORD), REG(R11));
    }
    if (function->block != NO_ARGUMENT)
        test_filter(out, request);
    if (function->size != NO_ARGUMENT)
        count_bytes(out, request);
    restore_scratch(out, function);
    if (!(function->description.flags & HOOK_FREES) && !(function->description.site_flags & SITE_LEAF))
        jump(out, ZYDIS_MNEMONIC_JMP, out->labels[LABEL_QUIET]);
}

/* A push and a pop copy a word without a register. The pop's address counts from after it. */
static void copy_word(struct assembler *out, int64_t to, ZydisEncoderOperand from)
{
    EMIT(PUSH, from);
    EMIT(POP, MEM(RSP, to));
}

static void enclose(struct assembler *out, const struct landing_request *request)
{
    const struct pad *pad = &request->pad;
    int64_t top = pad->frame_size, rest = top - (int64_t)sizeof(struct hook_call);
    mark(out, LABEL_QUIET);
    move_sp(out, -CALL_DEPTH);
    EMIT(MOV, MEM(RSP, 0), IMM(0));
    mark(out, LABEL_ENCLOSE);
    move_sp(out, -rest);
    for (int number = 0; number < HOOK_REGISTERS; number++)
        if (pad->saved_at[number])
            EMIT(MOV, MEM(RSP, top - pad->saved_at[number]), NUMBERED(number));
    for (int64_t offset = 0; request->function->is_custom && offset < PAD_CALLEE; offset += WORD)
        copy_word(out, offset, MEM(RSP, top + offset));
    copy_word(out, PAD_CALLEE, WORD_AT(replay));
    copy_word(out, PAD_SEQUEL, WORD_AT(returned));
    if (pad->has_frame_pointer)
        EMIT(LEA, REG(RBP), MEM(RSP, top - 2 * WORD));
    EMIT(JMP, WORD_AT(pad));

    mark(out, LABEL_RETURNED);
    if (pad->has_frame_pointer)
        EMIT(MOV, REG(RBP), MEM(RSP, top - 2 * WORD));
    move_sp(out, rest);
    EMIT(CMP, MEM(RSP, 0), IMM(0));
    jump(out, ZYDIS_MNEMONIC_JNZ, out->labels[LABEL_LEAVE]);
    move_sp(out, CALL_DEPTH);
    emit(out, ZYDIS_MNEMONIC_RET, NULL, 0);
    mark(out, LABEL_LEAVE);
    EMIT(JMP, WORD_AT(leave));
}

static void append_words(struct assembler *out, const struct landing_request *request)
{
    while (!out->has_failed && here(out) % WORD)
        emit(out, ZYDIS_MNEMONIC_INT3, NULL, 0);
    mark(out, LABEL_WORDS);
    struct landing_words words = {here(out) + offsetof(struct landing_words, function),
                                  request->links->enter,
                                  request->links->leave,
                                  request->pad.address,
                                  out->labels[LABEL_REPLAY],
                                  out->labels[LABEL_RETURNED],
                                  request->function->description,
                                  UINT64_MAX};
    words.function.pass = out->labels[LABEL_PASS];
    words.function.enclose = out->labels[LABEL_ENCLOSE];
    words.function.pad_return = request->pad.address + PAD_CALL_SIZE;
    words.function.pad_depth = (uint32_t)request->pad.frame_size;
    append(out, &words, sizeof(words));
}

static void assemble(struct assembler *out, const struct landing_request *request)
{
    out->code.size = 0;
    undo_prologue(out, request->site);
    fast_path(out, request);
    mark(out, LABEL_REPLAY);
    replay_prologue(out, request);
    mark(out, LABEL_SLOW);
    restore_scratch(out, request->function);
    move_sp(out, WORD - CALL_DEPTH);
    EMIT(PUSH, WORD_AT(description));
    EMIT(JMP, WORD_AT(enter));
    mark(out, LABEL_PASS);
    move_sp(out, CALL_DEPTH);
    jump(out, ZYDIS_MNEMONIC_JMP, out->labels[LABEL_REPLAY]);
    if (!(request->function->description.flags & HOOK_FREES))
        enclose(out, request);
    append_words(out, request);
}

static struct machine_code finish(struct assembler *out)
{
    out->code.size = out->has_failed ? 0 : out->code.size;
    return out->code;
}

struct machine_code landing_generate(const struct landing_request *request)
{
    struct assembler out = {.origin = request->address};
    for (enum label label = 0; label < LABEL_COUNT; label++)
        out.labels[label] = out.origin;
    assemble(&out, request);
    assemble(&out, request);
    return finish(&out);
}

struct machine_code landing_generate_marker(const struct hookable_marker *marker, uint64_t address,
                                            const struct landing_links *links)
{
    struct marker_words {
        uint64_t description, enter;
        struct hook_marker_site site;
        uint64_t end; /* as in struct landing_words */
    };
    struct assembler *out = &(struct assembler){.origin = address};
    uint64_t words = address + MARKER_LANDING_SIZE - sizeof(struct marker_words);
    move_sp(out, -HOOK_RED_ZONE);
    for (int i = HOOK_MARKER_VALUES - 1; i >= 0; i--)
        EMIT(PUSH, marker->registers[i] == NO_ARGUMENT ? IMM(0) : NUMBERED(marker->registers[i]));
    EMIT(PUSH, MEM(RIP, words + offsetof(struct marker_words, description)));
    EMIT(CALL, MEM(RIP, words + offsetof(struct marker_words, enter)));
    move_sp(out, sizeof(struct hook_marker_frame));
    jump(out, ZYDIS_MNEMONIC_JMP, marker->description.address + MARKER_SIZE);
    while (!out->has_failed && here(out) != words)
        emit(out, ZYDIS_MNEMONIC_INT3, NULL, 0);
    out->code.site_at = out->code.size + offsetof(struct marker_words, site.site);
    append(out,
           &(struct marker_words){words + offsetof(struct marker_words, site), links->marker,
                                  marker->description, UINT64_MAX},
           sizeof(struct marker_words));
    return finish(out);
}

struct machine_code landing_generate_jump(uint64_t from, uint64_t to)
{
    struct assembler *out = &(struct assembler){.origin = from};
    const uint64_t indirect_jump_size = 6;
    if (is_in_reach(from, to)) {
        jump(out, ZYDIS_MNEMONIC_JMP, to);
    } else {
        EMIT(JMP, MEM(RIP, from + indirect_jump_size));
        append(out, &to, sizeof(to));
    }
    emit(out, ZYDIS_MNEMONIC_INT3, NULL, 0);
    return finish(out);
}

struct machine_code landing_generate_pad(void)
{
    struct assembler *out = &(struct assembler){0};
    EMIT(CALL, MEM(RSP, PAD_CALLEE));
    EMIT(JMP, MEM(RSP, PAD_SEQUEL));
    out->has_failed |= out->code.size != PAD_SIZE;
    return finish(out);
}
