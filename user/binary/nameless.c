#include "binary/nameless.h"

#include <elf.h>

#include "binary/cfi.h"
#include "binary/instruction.h"

enum {
    CHUNK = 1 << 18,
    NOP_OPCODE = 0x90,
    LEA_OPCODE = 0x8d,
    LEA_REST = 5 /* the bytes after the opcode: the form of its operands, and the distance */
};

/* Steps through a section in pieces, each of which begins with the last `overlap` bytes of the one before. */
struct chunks {
    struct binary *binary;
    uint64_t address, end;
    size_t size, overlap;
    uint8_t bytes[CHUNK];
};

static struct chunks *chunks_of(struct binary *binary, const char *section, size_t overlap)
{
    struct chunks *chunks = NEW(struct chunks);
    uint64_t size = 0;
    chunks->binary = binary;
    chunks->address = binary_section_address(binary, section, &size);
    chunks->end = chunks->address ? chunks->address + size : 0;
    chunks->overlap = overlap;
    return chunks;
}

static bool chunks_next(struct chunks *chunks)
{
    if (chunks->size && chunks->size < CHUNK)
        return false;
    chunks->address += chunks->size ? CHUNK - chunks->overlap : 0;
    chunks->size = binary_read(chunks->binary, chunks->address, chunks->bytes,
                               MIN(chunks->end - chunks->address, (uint64_t)CHUNK));
    return chunks->size;
}

/* The linker lets one text be the tail of another, so only its end is known to be marked. */
static uint64_t find_text(struct binary *binary, const char *text)
{
    size_t size = strlen(text) + 1;
    AUTO_FREE struct chunks *chunks = chunks_of(binary, ".rodata", size);
    while (chunks_next(chunks)) {
        const uint8_t *found = memmem(chunks->bytes, chunks->size, text, size);
        if (found)
            return chunks->address + (uint64_t)(found - chunks->bytes);
    }
    return 0;
}

/* The constant pointers of a file, as they would be if it were loaded at 0. */
struct pointers {
    uint64_t address;
    size_t count;
    uint64_t *words;
};

static void relocate(struct binary *binary, struct pointers *pointers)
{
    AUTO_FREE struct chunks *chunks = chunks_of(binary, ".rela.dyn", CHUNK % sizeof(Elf64_Rela));
    unsigned relative = binary->architecture == &architecture_x86 ? R_X86_64_RELATIVE : R_AARCH64_RELATIVE;
    Elf64_Rela entry;
    while (chunks_next(chunks)) {
        for (size_t done = 0; done + sizeof(entry) <= chunks->size; done += sizeof(entry)) {
            memcpy(&entry, chunks->bytes + done, sizeof(entry));
            uint64_t index = (entry.r_offset - pointers->address) / sizeof(uint64_t);
            if (ELF64_R_TYPE(entry.r_info) == relative && index < pointers->count)
                pointers->words[index] = (uint64_t)entry.r_addend;
        }
    }
}

static struct pointers read_pointers(struct binary *binary)
{
    const uint64_t most_bytes = 64 << 20;
    uint64_t size = 0;
    struct pointers pointers = {binary_section_address(binary, ".data.rel.ro", &size)};
    size = pointers.address ? MIN(size, most_bytes) : 0;
    pointers.words = xcalloc(1, size + 1);
    pointers.count = binary_read(binary, pointers.address, pointers.words, size) / sizeof(uint64_t);
    relocate(binary, &pointers);
    return pointers;
}

/* Type information has the name in its second word. A table has 0 and then that, just before its slots. */
static struct vtable find_vtable(struct binary *binary, const struct pointers *pointers, uint64_t name)
{
    const uint64_t *words = pointers->words;
    uint64_t type = 0;
    for (size_t i = 1; name && !type && i < pointers->count; i++)
        type = words[i] == name ? pointers->address + (i - 1) * sizeof(*words) : 0;
    for (size_t i = 2; type && i < pointers->count; i++) {
        if (words[i - 2] || words[i - 1] != type)
            continue;
        struct vtable vtable = {pointers->address + i * sizeof(*words)};
        for (size_t slot = 0; slot < MIN((size_t)VTABLE_SLOTS, pointers->count - i) && words[i + slot] &&
                              binary_segment_at(binary, words[i + slot], PF_X);
             slot++)
            vtable.slots[slot] = words[i + slot];
        if (vtable.slots[0])
            return vtable;
    }
    return (struct vtable){0};
}

void nameless_find_vtables(struct binary *binary, const char *const *classes, size_t count,
                           struct vtable *vtables)
{
    struct pointers pointers = read_pointers(binary);
    for (size_t i = 0; i < count; i++)
        vtables[i] = find_vtable(binary, &pointers, find_text(binary, classes[i]));
    free(pointers.words);
}

/* What the bytes from this opcode on would point to, if they were a lea of a fixed address; or 0. */
static uint64_t address_formed(const struct chunks *chunks, const uint8_t *opcode)
{
    const uint8_t form_mask = 0xc7, from_next_instruction = 0x05;
    int32_t distance;
    if ((opcode[1] & form_mask) != from_next_instruction)
        return 0;
    memcpy(&distance, opcode + 2, sizeof(distance));
    return chunks->address + (uint64_t)(opcode + 1 + LEA_REST - chunks->bytes) + (uint64_t)(int64_t)distance;
}

/* It starts with its function's frame already there, or does after a nop that GCC puts before a handler. */
static bool is_cold_part(struct binary *binary, uint64_t start)
{
    uint8_t first = 0;
    binary_read(binary, start, &first, 1);
    return cfi_is_inside_frame(binary, start + (first == NOP_OPCODE));
}

/* `*user` becomes UINT64_MAX at the second. */
static void add_user(struct binary *binary, uint64_t address, uint64_t *user)
{
    const struct interval *entry = cfi_function_at(binary, address);
    uint64_t start = entry ? entry->start : 0;
    if (start && !is_cold_part(binary, start))
        *user = *user && *user != start ? UINT64_MAX : start;
}

static void find_users_in(const struct chunks *chunks, const uint64_t *texts, size_t count, uint64_t *users)
{
    const uint8_t *end = chunks->bytes + (chunks->size > LEA_REST ? chunks->size - LEA_REST : 0);
    for (const uint8_t *next = chunks->bytes; (next = memchr(next, LEA_OPCODE, (size_t)(end - next)));
         next++) {
        uint64_t formed = address_formed(chunks, next);
        for (size_t i = 0; formed && i < count; i++)
            if (formed == texts[i])
                add_user(chunks->binary, chunks->address + (uint64_t)(next - chunks->bytes), &users[i]);
    }
}

void nameless_find_users(struct binary *binary, const char *const *texts, size_t count, uint64_t *functions)
{
    memset(functions, 0, count * sizeof(*functions));
    if (binary->architecture != &architecture_x86 || count > NAMELESS_MAX_TEXTS)
        return;
    uint64_t addresses[NAMELESS_MAX_TEXTS];
    for (size_t i = 0; i < count; i++)
        addresses[i] = find_text(binary, texts[i]);
    AUTO_FREE struct chunks *chunks = chunks_of(binary, ".text", LEA_REST);
    while (chunks_next(chunks))
        find_users_in(chunks, addresses, count, functions);
    for (size_t i = 0; i < count; i++)
        functions[i] = functions[i] == UINT64_MAX ? 0 : functions[i];
}

bool nameless_function(struct binary *binary, uint64_t address, const char *name, struct symbol *function)
{
    const struct interval *entry = address ? cfi_function_at(binary, address) : NULL;
    if (!entry || entry->start != address)
        return false;
    *function =
        (struct symbol){.name = name, .address = address, .size = entry->end - address, .is_function = true};
    return true;
}
