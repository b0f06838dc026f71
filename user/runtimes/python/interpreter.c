/* CPython's frames, for the stacks. */
#include "runtimes/interpreter.h"

#include "base/error.h"
#include "binary/instruction.h"
#include "event/catalog.h"
#include "runtimes/python/code_objects.h"
#include "runtimes/python/frames.h"
#include "runtimes/python/hooking.h"
#include "target/proc.h"

/* Under any loop but its own, 3.11 makes each call through native code. A loop of calls loses this much to
 * each. */
#define UNINLINED_CALL_NS 7
/* With our functions in its table, CPython no longer runs the copies of its allocator that were inlined. */
#define UNINLINED_OBJECT_NS 0.5

struct python {
    struct interpreter interpreter;
    struct python_build build;
    struct binary *binary;
    uint64_t loop_size;
    VECTOR(uint64_t) cold_parts; /* of the loop, by their starts */
};

static const struct interpreter_type python_type;

static const struct python *python_of(const struct interpreter *interpreter)
{
    return (const struct python *)interpreter;
}

static bool is_cold_part(const struct python *python, uint64_t start)
{
    vector_for_each(part, &python->cold_parts)
        if (*part == start)
            return true;
    return false;
}

/* The compiler moves unlikely paths away, and a stripped file has no symbol for them. Branches lead there. */
static void find_cold_parts(struct python *python)
{
    uint64_t start = python->build.layout.loop;
    AUTO_CODE struct code code = code_read(python->binary, start, start + python->loop_size);
    struct instruction instruction;
    for (uint64_t next = start; code_decode(&code, next, &instruction);
         next = instruction_end(&instruction)) {
        if (instruction.flow != FLOW_BRANCH || instruction.target - start < python->loop_size)
            continue;
        uint64_t part = source_function_start(python->binary, instruction.target);
        if (part && !is_cold_part(python, part))
            vector_push(&python->cold_parts, part);
    }
}

static struct interpreter *find(struct binary *binary)
{
    if (!python_is_in(binary))
        return NULL;
    struct python *python = NEW(struct python);
    *python = (struct python){{&python_type}, .binary = binary};
    if (python_find_build(binary, &python->build) < 0 || python_check_imports(binary) < 0) {
        python->interpreter.problem = xasprintf("The Python in %s %s, so stacks show its native frames only.",
                                                binary_path(binary), error_message());
        return &python->interpreter;
    }
    python->loop_size = binary_find_symbol(binary, PYTHON_LOOP)->size;
    python->interpreter.slowed_call_ns = python->build.layout.minor == 11 ? UNINLINED_CALL_NS : 0;
    python->interpreter.slowed_object_ns = UNINLINED_OBJECT_NS;
    find_cold_parts(python);
    return &python->interpreter;
}

static void destroy(struct interpreter *interpreter)
{
    struct python *python = CONTAINER_OF(interpreter, struct python, interpreter);
    vector_free(&python->cold_parts);
    free(interpreter->problem);
    free(python);
}

static void describe(const struct interpreter *interpreter, uint64_t bias, struct runtime_state *shared)
{
    struct python_layout *published = (struct python_layout *)shared;
    struct python_layout layout = python_layout_at(&python_of(interpreter)->build, bias);
    if (published->loop == layout.loop)
        return;
    uint8_t minor = layout.minor;
    __atomic_store_n(&published->minor, layout.minor = 0, __ATOMIC_SEQ_CST);
    *published = layout;
    __atomic_store_n(&published->minor, minor, __ATOMIC_RELEASE);
}

static void describe_hooks(const struct interpreter *interpreter, uint64_t bias,
                           const struct probe_request *request, void *description)
{
    const struct python *python = python_of(interpreter);
    python_describe_hooks(python->binary, &python->build, bias, request, description);
}

static bool is_loop(const struct interpreter *interpreter, uint64_t address)
{
    const struct python *python = python_of(interpreter);
    return address - python->build.layout.loop < python->loop_size ||
           (python->cold_parts.count && is_cold_part(python, source_function_start(python->binary, address)));
}

static bool name(const struct interpreter *interpreter, const struct code_record *code, uint32_t instruction,
                 pid_t pid, struct source_frame *frame)
{
    return code->size >= sizeof(struct python_code_record) &&
           python_name_frame(&python_of(interpreter)->build.layout, (const void *)code, instruction, pid,
                             frame);
}

struct python_memory {
    pid_t tid;
    _Alignas(8) __u8 bytes[PYTHON_LOAD_ROOM];
};

PYTHON_INLINE const __u8 *python_load(struct python_memory *memory, __u64 address, __u8 size)
{
    return proc_read_memory(memory->tid, address, memory->bytes, size) == size ? memory->bytes : NULL;
}

static uint64_t find_own_frame(struct python_memory *memory, const struct python_layout *layout,
                               uint64_t thread_pointer)
{
    struct python_search search = {python_word(memory, layout->interpreters)};
    for (int steps = 0; steps < PYTHON_MOST_LIST_STEPS; steps++)
        if (python_search_on(memory, layout, &search, thread_pointer))
            break;
    return search.frame;
}

static void read_frames(const struct interpreter *interpreter, const struct resting_thread *thread,
                        struct stack_record *stack, uint64_t frames[INTERPRETED_MAX_DEPTH])
{
    struct python_layout layout = python_layout_at(&python_of(interpreter)->build, thread->bias);
    struct python_memory memory = {thread->tid};
    uint64_t address = find_own_frame(&memory, &layout, thread->thread_pointer);
    struct python_frame frame;
    uint32_t count = 0;
    for (int steps = 0; address && count < INTERPRETED_MAX_DEPTH && steps <= 2 * INTERPRETED_MAX_DEPTH &&
                        python_read_frame(&memory, &layout, address, &frame);
         steps++, address = frame.previous) {
        if (frame.is_shim && count)
            frames[count - 1] |= INTERPRETED_ENTRY;
        if (frame.is_shim)
            continue;
        frames[count] = interpreted_frame(frame.code.key, frame.instruction, frame.is_entry);
        /* Its objects are read when the frame is named, which is at once. */
        struct python_code_record code = {
            {stack->record, code_reference(stack->code_salt, frames[count++]), sizeof(code)},
            frame.code.first_line,
            {frame.code.name},
            {frame.code.file},
            {frame.code.lines}};
        code.head.record.type = RECORD_CODE;
        thread->add_code(thread->context, &code.head);
    }
    stack->interpreter = layout.loop;
    stack->interpreted_depth = (uint16_t)count;
    stack->lacks_interpreted = address != 0;
}

static const struct interpreter_type python_type = {
    .number = BPF_RUNTIME_python,
    .module = PYTHON_MODULE,
    .domain = "pymalloc",
    .step_prefix = "py:",
    .check_step = python_check_step,
    .plan_loans = python_plan_loans,
    .plan_step = python_plan_step,
    .find = find,
    .destroy = destroy,
    .describe = describe,
    .describe_hooks = describe_hooks,
    .is_loop = is_loop,
    .name = name,
    .read_frames = read_frames,
};
REGISTER(interpreters, python_type);
