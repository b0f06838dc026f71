#include "binary/text_movers.h"

#include "binary/instruction.h"
#include "binary/plt.h"

/*
 * To run a copy in the original's place, a program must move it there with mremap, or make memory executable
 * with mprotect or a fixed mmap. The argument that says so is a constant, which x86-64 code loads into a
 * register just before the call. A search for those few bytes finds the C library's wrappers, a program's
 * own, and bare system calls alike, with no need for symbols. A mistaken match costs only some time.
 */
enum {
    NEAR_BYTES = 48,
    WRAPPER_BYTES = 128,
    CHUNK_BYTES = 64 << 10,
    LOAD_SIZE = 5
};

/* The opcodes that load a constant. With a REX prefix, which is not checked, EDX is r10d and EAX is r8d. */
enum load {
    LOAD_EAX = 0xb8,
    LOAD_ECX = 0xb9,
    LOAD_EDX = 0xba,
    LOAD_EDI = 0xbf
};

/* The values are x86-64's, whatever machine reads the file. */
enum {
    READ_EXEC = 5,
    READ_WRITE_EXEC = 7,
    MAY_MOVE_FIXED = 3,
    FIXED_FLAG = 0x10
};

static const struct signature {
    const char *name;
    uint8_t number;
    uint8_t values[2];
    uint8_t as_argument, as_syscall_argument, after_number; /* how each way of calling loads the value */
    bool needs_fixed_flag;
} signatures[] = {
    {"mprotect", 10, {READ_EXEC, READ_WRITE_EXEC}, LOAD_EDX, LOAD_EDX, LOAD_ECX},
    {"mmap", 9, {READ_EXEC, READ_WRITE_EXEC}, LOAD_EDX, LOAD_EDX, LOAD_ECX, true},
    {"mremap", 25, {MAY_MOVE_FIXED, MAY_MOVE_FIXED}, LOAD_ECX, LOAD_EDX, LOAD_EAX},
};

struct stretch {
    const uint8_t *bytes;
    size_t size;
};

static struct stretch around(const struct code *code, uint64_t address)
{
    uint64_t start = address - MIN(address - code->start, NEAR_BYTES),
             end = MIN(address + NEAR_BYTES, code->end);
    return (struct stretch){code->bytes + (start - code->start), end - start};
}

static bool loads(struct stretch stretch, enum load opcode, uint8_t value)
{
    return memmem(stretch.bytes, stretch.size, (const uint8_t[LOAD_SIZE]){opcode, value}, LOAD_SIZE);
}

static bool loads_fixed_flag(struct stretch stretch)
{
    /* One of MAP_SHARED and MAP_PRIVATE is always there too. */
    for (size_t i = 0; i + LOAD_SIZE <= stretch.size; i++)
        if (stretch.bytes[i] >= LOAD_EAX && stretch.bytes[i] <= LOAD_EDX &&
            stretch.bytes[i + 1] & FIXED_FLAG && stretch.bytes[i + 1] & 3 && !(stretch.bytes[i + 1] & 0xcc))
            return true;
    return false;
}

static bool makes_syscall(struct stretch stretch, uint8_t number)
{
    return loads(stretch, LOAD_EAX, number) && memmem(stretch.bytes, stretch.size, "\x0f\x05", 2);
}

static bool calls_next(struct binary *binary, const struct code *code, uint64_t address,
                       const struct signature *signature)
{
    struct instruction call = {0};
    for (uint64_t next = address; call.flow == FLOW_NEXT; next = instruction_end(&call))
        if (next > address + NEAR_BYTES || !code_decode(code, next, &call))
            return false;
    const char *name =
        call.reads_reference ? plt_slot_name(binary, call.reference) : plt_stub_name(binary, call.target);
    if (name) /* mmap64 is mmap */
        return strncmp(name, signature->name, strlen(signature->name)) == 0;
    uint8_t wrapper[WRAPPER_BYTES];
    return call.target && makes_syscall((struct stretch){wrapper, binary_read(binary, call.target, wrapper,
                                                                              sizeof(wrapper))},
                                        signature->number);
}

static bool is_signature(struct binary *binary, const struct code *code, uint64_t address,
                         const struct signature *signature)
{
    const uint8_t *load = code->bytes + (address - code->start);
    struct stretch near = around(code, address);
    if ((load[1] != signature->values[0] && load[1] != signature->values[1]) ||
        (signature->needs_fixed_flag && !loads_fixed_flag(near)))
        return false;
    return (load[0] == signature->as_syscall_argument && makes_syscall(near, signature->number)) ||
           (load[0] == signature->after_number && loads(near, LOAD_EDI, signature->number)) ||
           (load[0] == signature->as_argument && calls_next(binary, code, address, signature));
}

typedef uint8_t byte_vector __attribute__((vector_size(16)));

static byte_vector vector_at(const uint8_t *bytes)
{
    byte_vector vector;
    memcpy(&vector, bytes, sizeof(vector));
    return vector;
}

/* Whether a load of a small constant may start at any of 16 places. A large library has 300 MB of code. */
static bool may_load_constant(const uint8_t *bytes)
{
    byte_vector opcodes = vector_at(bytes) - LOAD_EAX, values = vector_at(bytes + 1) - MAY_MOVE_FIXED;
    __auto_type hits = (opcodes <= LOAD_EDX - LOAD_EAX) & (values <= READ_WRITE_EXEC - MAY_MOVE_FIXED);
    uint64_t halves[2];
    memcpy(halves, &hits, sizeof(halves));
    return halves[0] | halves[1];
}

static bool has_signature_within(struct binary *binary, const struct code *code, uint64_t start, uint64_t end)
{
    for (uint64_t address = start; address < end && address + LOAD_SIZE <= code->end; address++) {
        const uint8_t *load = code->bytes + (address - code->start);
        uint32_t value;
        memcpy(&value, load + 1, sizeof(value));
        if (value > READ_WRITE_EXEC || load[0] < LOAD_EAX || load[0] > LOAD_EDX)
            continue;
        for (size_t i = 0; i < ARRAY_SIZE(signatures); i++)
            if (is_signature(binary, code, address, &signatures[i]))
                return true;
    }
    return false;
}

static bool has_signature(struct binary *binary, const struct code *code)
{
    uint64_t address = code->start;
    for (; code->end - address > sizeof(byte_vector); address += sizeof(byte_vector))
        if (may_load_constant(code->bytes + (address - code->start)) &&
            has_signature_within(binary, code, address, address + sizeof(byte_vector)))
            return true;
    return has_signature_within(binary, code, address, code->end);
}

bool binary_moves_own_text(struct binary *binary)
{
    return binary_find_symbol(binary, "__bolt_hugify_start_program");
}

bool binary_may_move_text(struct binary *binary)
{
    if (binary->architecture != &architecture_x86)
        return binary_imports(binary, "mprotect") || binary_imports(binary, "mremap") ||
               binary_find_symbol(binary, "mremap");
    /* libhugetlbfs takes the protection from the program's headers, so it has no constant to find. */
    if (strncmp(binary_soname(binary), "libhugetlbfs", strlen("libhugetlbfs")) == 0)
        return true;
    vector_for_each(segment, &binary->segments) {
        for (uint64_t done = 0; segment->p_flags & PF_X && done < segment->p_filesz; done += CHUNK_BYTES) {
            uint64_t start = segment->p_vaddr + done;
            AUTO_CODE struct code code =
                code_read(binary, start, start + CHUNK_BYTES + 2 * (uint64_t)NEAR_BYTES);
            if (code.start == code.end)
                break;
            if (has_signature(binary, &code))
                return true;
        }
    }
    return false;
}
