#include "binary/usdt.h"

#include "binary/instruction.h"
#include "binary/private.h"

enum {
    NOTE_STAPSDT = 3
};

struct usdts {
    VECTOR(struct usdt) list;
};

/* Followed by the provider, the name and the arguments, each ending in a NUL. */
struct note_addresses {
    uint64_t probe, base, semaphore;
};

void usdts_destroy(struct usdts *usdts)
{
    if (usdts)
        vector_free(&usdts->list);
    free(usdts);
}

static int64_t cut_constant(int64_t value, unsigned size, bool is_signed)
{
    if (size == sizeof(value))
        return value;
    uint64_t sign = UINT64_C(1) << (8 * size - 1), kept = (uint64_t)value & (2 * sign - 1);
    return (int64_t)(is_signed ? (kept ^ sign) - sign : kept);
}

/* "SIZE@PLACE", with a negative size if signed. */
static struct operand parse_argument(struct binary *binary, uint64_t address, const char *text)
{
    struct operand operand = {.is_signed = *text == '-'};
    text += operand.is_signed;
    if (!*text || !strchr("1248", *text) || text[1] != '@' ||
        !binary->architecture->parse_operand(binary, address, text + 2, &operand))
        return (struct operand){0};
    unsigned size = (unsigned)(*text - '0');
    operand.size = size % sizeof(uint64_t);
    if (operand.source == OPERAND_CONSTANT)
        operand.addend = cut_constant(operand.addend, size, operand.is_signed);
    return operand;
}

/* Spaces separate the arguments, but arm64 has them inside brackets too. */
static size_t argument_length(const char *text)
{
    size_t length = strcspn(text, " [");
    if (text[length] == '[')
        length += strcspn(text + length, "]");
    return length + strcspn(text + length, " ");
}

static void parse_arguments(struct binary *binary, const char *text, struct usdt *usdt)
{
    while (*(text += strspn(text, " ")) && usdt->argument_count < USDT_MAX_ARGUMENTS) {
        size_t length = argument_length(text);
        AUTO_FREE char *argument = xstrndup(text, length);
        usdt->arguments[usdt->argument_count++] = parse_argument(binary, usdt->address, argument);
        text += length;
    }
}

static bool holds(struct binary *binary, uint64_t address, const uint8_t *bytes, size_t size)
{
    AUTO_CODE struct code code = code_read(binary, address, address + size);
    return code.bytes && code.end - code.start == size && memcmp(code.bytes, bytes, size) == 0;
}

/* The kernel adds to the semaphore, so it had better be writable data. */
static bool find_semaphore(const struct binary *binary, uint64_t address, uint64_t *file_offset)
{
    return address % sizeof(uint16_t) == 0 && binary_segment_at(binary, address, PF_W) &&
           binary_file_offset(binary, address, file_offset);
}

static void add_note(struct binary *binary, const char *note, size_t size, uint64_t base)
{
    static const uint8_t long_nop[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
    struct note_addresses addresses;
    if (size < sizeof(addresses))
        return;
    memcpy(&addresses, note, sizeof(addresses));
    const char *texts[3], *next = note + sizeof(addresses);
    for (size_t i = 0; i < ARRAY_SIZE(texts); i++) {
        texts[i] = next;
        next = memchr(next, 0, (size_t)(note + size - next));
        if (!next)
            return;
        next++;
    }
    /* A file that was moved after linking has its notes unchanged. */
    uint64_t moved = base && addresses.base ? base - addresses.base : 0;
    struct usdt usdt = {.provider = texts[0], .name = texts[1], .address = addresses.probe + moved};
    const struct architecture *architecture = binary->architecture;
    if (!holds(binary, usdt.address, architecture->nop, architecture->nop_size) ||
        (addresses.semaphore && !find_semaphore(binary, addresses.semaphore + moved, &usdt.semaphore_offset)))
        return;
    usdt.has_long_nop =
        architecture == &architecture_x86 && holds(binary, usdt.address + 1, long_nop, sizeof(long_nop));
    parse_arguments(binary, texts[2], &usdt);
    vector_push(&binary->usdts->list, usdt);
}

static void read_notes(struct binary *binary)
{
    static const char owner[] = "stapsdt";
    struct section section;
    uint64_t base =
        elf_file_find_section(binary->file, ".stapsdt.base", &section) ? section.header.sh_addr : 0;
    if (!elf_file_find_section(binary->file, ".note.stapsdt", &section))
        return;
    Elf_Data *data = section_data(&section);
    GElf_Nhdr note;
    size_t offset = 0, owner_offset, note_offset;
    for (size_t count = 0;
         count < MAX_USDTS && (offset = gelf_getnote(data, offset, &note, &owner_offset, &note_offset));
         count++) {
        const char *bytes = data->d_buf;
        if (note.n_type == NOTE_STAPSDT && note.n_namesz == sizeof(owner) &&
            memcmp(bytes + owner_offset, owner, sizeof(owner)) == 0)
            add_note(binary, bytes + note_offset, note.n_descsz, base);
    }
}

const struct usdt *binary_usdts(struct binary *binary, size_t *count)
{
    if (!binary->usdts) {
        binary->usdts = NEW(struct usdts);
        read_notes(binary);
    }
    *count = binary->usdts->list.count;
    return binary->usdts->list.items;
}
