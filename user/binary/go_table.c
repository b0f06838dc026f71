#include "binary/go_table.h"

#include "binary/dwarf_forms.h"

#define MAGIC_OF_GO_1_18 0xfffffff0
#define MAGIC_OF_GO_1_20 0xfffffff1

enum {
    WORD_BYTES = 8,
    HEADER_BYTES = 72,
    PAGE_BYTES = 4096,
    MAX_RECORD_BYTES = 256,
    MAX_SEARCHED_BYTES = 64 << 20,
    RELOCATIONS_AT_ONCE = 4096
};

/* The table's parts, in the order in which the runtime's moduledata has a slice for each. */
enum part {
    PART_NAMES,
    PART_UNITS, /* for each compilation unit, the offsets of its files' names */
    PART_FILES,
    PART_VALUES,
    PART_FUNCTIONS, /* an index of pairs, each a start and the offset of a record; then the records */
    PART_COUNT
};

/* Words of the moduledata. */
enum {
    MODULE_HEADER = 0,
    MODULE_SLICES = 1,
    MODULE_TEXT = 22,
    MODULE_WORDS = 41
};

/* Bytes of a function's record. It ends with the offsets of its further values, and of its data. */
enum {
    RECORD_NAME = 4,
    RECORD_FRAME_SIZES = 16,
    RECORD_FILES = 20,
    RECORD_LINES = 24,
    RECORD_VALUE_COUNT = 28,
    RECORD_UNIT = 32,
    FLAG_TOP_FRAME = 1,
    FLAG_WRITES_SP = 2,
    VALUES_OF_INLINING = 2,
    DATA_OF_INLINING = 3
};

/* What differs between the formats. */
struct format {
    unsigned data_base_word; /* of the moduledata */
    unsigned record_bytes;   /* the flags are the third byte from the end, and the count of data the last */
    unsigned call_bytes, call_name, call_address; /* of an inlined call */
};

static const struct format format_of_go_1_18 = {38, 40, 20, 12, 16}, format_of_go_1_20 = {40, 44, 16, 4, 8};

struct go_table {
    const struct format *format;
    struct binary *binary;
    uint64_t address, size;
    uint8_t *contents; /* has room for all, but only pages that were needed have been read, and take memory */
    bool *has_page;
    struct bytes parts[PART_COUNT];
    uint64_t text, data_base;
    size_t function_count;
    unsigned address_unit;
};

void go_table_destroy(struct go_table *table)
{
    if (!table)
        return;
    free(table->contents);
    free(table->has_page);
    free(table);
}

static uint32_t number_at(struct bytes bytes, uint64_t offset, size_t size)
{
    bytes_skip(&bytes, offset);
    return (uint32_t)bytes_take_number(&bytes, size);
}

/* Those bytes of a part, or as many as it has. */
static struct bytes fetch(const struct go_table *table, enum part part, uint64_t offset, uint64_t size)
{
    struct bytes rest = table->parts[part];
    bytes_skip(&rest, offset);
    struct bytes wanted = {rest.start, rest.start + MIN(size, (uint64_t)(rest.end - rest.start))};
    for (uint64_t page = (uint64_t)(wanted.start - table->contents) / PAGE_BYTES;
         page * PAGE_BYTES < (uint64_t)(wanted.end - table->contents); page++) {
        uint64_t at = page * PAGE_BYTES;
        if (!table->has_page[page])
            binary_read(table->binary, table->address + at, table->contents + at,
                        MIN(table->size - at, (uint64_t)PAGE_BYTES));
        table->has_page[page] = true;
    }
    return wanted;
}

static uint32_t fetch_number(const struct go_table *table, enum part part, uint64_t offset)
{
    return number_at(fetch(table, part, offset, sizeof(uint32_t)), 0, sizeof(uint32_t));
}

/* Leaves the table empty unless `module` is a moduledata. */
static void load_module(struct binary *binary, const uint64_t *module, struct go_table *table)
{
    uint64_t start = module[MODULE_HEADER];
    const uint64_t *slices = &module[MODULE_SLICES], *last = &slices[(size_t)3 * PART_FUNCTIONS];
    uint64_t size = last[0] + last[1] - start;
    if (slices[0] - start - HEADER_BYTES > HEADER_BYTES || slices[1] != slices[2] || size > MAX_SECTION_BYTES)
        return;
    struct {
        uint32_t magic;
        uint8_t zeros[2], address_unit, word_bytes;
        uint64_t function_count;
    } header;
    const GElf_Phdr *segment = binary_segment_at(binary, start, PF_R);
    if (binary_read(binary, start, &header, sizeof(header)) != sizeof(header) || !segment ||
        size > segment->p_filesz || (header.magic != MAGIC_OF_GO_1_18 && header.magic != MAGIC_OF_GO_1_20) ||
        header.word_bytes != WORD_BYTES || header.function_count >= MIN(last[1] / 8, (uint64_t)MAX_SYMBOLS))
        return;
    table->contents = xcalloc(size + 1, 1); /* so that every string ends */
    table->has_page = xcalloc(size / PAGE_BYTES + 1, sizeof(bool));
    table->binary = binary;
    table->address = start;
    table->size = size;
    for (size_t i = 0; i < PART_COUNT; i++) {
        struct bytes part = {table->contents, table->contents + size};
        bytes_skip(&part, slices[3 * i] - start);
        struct bytes beyond = part;
        bytes_skip(&beyond, slices[3 * i + 1] * (i == PART_UNITS ? sizeof(uint32_t) : 1));
        table->parts[i] = (struct bytes){part.start, beyond.start};
    }
    table->format = header.magic == MAGIC_OF_GO_1_18 ? &format_of_go_1_18 : &format_of_go_1_20;
    table->text = module[MODULE_TEXT];
    table->data_base = module[table->format->data_base_word];
    table->function_count = MIN(header.function_count, size / 8);
    table->address_unit = header.address_unit;
}

/* In position-independent code, some linkers leave a pointer's value only in its relocation. */
static void relocate(const struct binary *binary, uint64_t address, uint64_t *words, size_t count)
{
    struct section section;
    if (!elf_file_find_section_of_type(binary->file, SHT_RELA, &section))
        return;
    unsigned relative = binary->file->header.e_machine == EM_AARCH64 ? R_AARCH64_RELATIVE : R_X86_64_RELATIVE;
    const size_t piece = RELOCATIONS_AT_ONCE * sizeof(Elf64_Rela);
    AUTO_FREE Elf64_Rela *entries = xcalloc(1, piece);
    for (uint64_t done = 0, size = piece; size == piece; done += size) {
        size = elf_file_read(binary->file, section.header.sh_offset + done, entries,
                             MIN(piece, section.header.sh_size - done));
        for (size_t i = 0; i < size / sizeof(*entries); i++) {
            uint64_t index = (entries[i].r_offset - address) / WORD_BYTES;
            if (index < count && ELF64_R_TYPE(entries[i].r_info) == relative)
                words[index] = (uint64_t)entries[i].r_addend;
        }
    }
}

/*
 * The table has no section of its own once a C linker has made a position-independent file, and it does not
 * say where the inlined calls are. The moduledata points to both, and is known by those pointers.
 */
static void find_module(struct binary *binary, struct go_table *table)
{
    uint64_t size = 0;
    uint64_t address = binary_section_address(binary, ".go.module", &size)
                           ?: binary_section_address(binary, ".noptrdata", &size);
    size = MIN(size, (uint64_t)MAX_SEARCHED_BYTES);
    AUTO_FREE uint64_t *words = xcalloc(size / WORD_BYTES + 1, WORD_BYTES);
    size_t count = binary_read(binary, address, words, size) / WORD_BYTES;
    relocate(binary, address, words, count);
    for (size_t i = 0; i + MODULE_WORDS <= count && !table->contents; i++)
        load_module(binary, &words[i], table);
}

size_t go_function_count(struct binary *binary)
{
    if (!binary->is_go)
        return 0;
    if (!binary->go_table) {
        binary->go_table = NEW(struct go_table);
        find_module(binary, binary->go_table);
    }
    return binary->go_table->function_count;
}

/* NULL unless a string starts there. */
static const char *fetch_string(const struct go_table *table, enum part part, uint64_t offset)
{
    if (offset && number_at(fetch(table, part, offset - 1, 1), 0, 1))
        return NULL;
    for (size_t size = 64; size <= MAX_SYMBOL_NAME_BYTES; size *= 4) {
        struct bytes text = fetch(table, part, offset, size);
        if (memchr(text.start, 0, (size_t)(text.end - text.start)))
            return *text.start ? (const char *)text.start : NULL;
    }
    return NULL;
}

static uint64_t start_of(const struct go_table *table, size_t index)
{
    return table->text + fetch_number(table, PART_FUNCTIONS, index * 8);
}

bool go_function_by_index(struct binary *binary, size_t index, struct go_function *function)
{
    const struct go_table *table = binary->go_table;
    struct bytes record =
        fetch(table, PART_FUNCTIONS, fetch_number(table, PART_FUNCTIONS, index * 8 + 4), MAX_RECORD_BYTES);
    uint32_t flags = number_at(record, table->format->record_bytes - 3, 1);
    *function = (struct go_function){fetch_string(table, PART_NAMES, number_at(record, RECORD_NAME, 4)),
                                     start_of(table, index),
                                     start_of(table, index + 1),
                                     flags & FLAG_TOP_FRAME,
                                     flags & FLAG_WRITES_SP,
                                     binary,
                                     record};
    /* Go's own linker lists C functions too, but says nothing more of them than their symbols do. */
    return function->name && function->end - function->start - 1 < MAX_FUNCTION_BYTES &&
           number_at(record, RECORD_FRAME_SIZES, 4);
}

bool go_function_at(struct binary *binary, uint64_t address, struct go_function *function)
{
    size_t low = 0, count = go_function_count(binary);
    if (!count)
        return false;
    for (; count > 1; count -= count / 2)
        if (start_of(binary->go_table, low + count / 2) <= address)
            low += count / 2;
    return go_function_by_index(binary, low, function) && address >= function->start &&
           address < function->end;
}

/* `field` is where the record has their offset, which is 0 if there are none. */
static struct go_values values_of(const struct go_function *function, uint64_t field)
{
    const struct go_table *table = function->binary->go_table;
    /* Their length is not given. Most steps take two bytes, and cover several bytes of code. */
    struct bytes steps = fetch(table, PART_VALUES, number_at(function->record, field, 4) ?: UINT64_MAX,
                               2 * (function->end - function->start) + 64);
    return (struct go_values){function->start, function->start, -1, steps, table->address_unit};
}

struct go_values go_function_frame_sizes(const struct go_function *function)
{
    return values_of(function, RECORD_FRAME_SIZES);
}

/* Each step is a change of the value, with its sign in the lowest bit, and how far that holds. */
bool go_values_next(struct go_values *values)
{
    uint32_t change = (uint32_t)bytes_take_leb128(&values->rest);
    if (!change && values->has_begun)
        return false;
    values->has_begun = true;
    values->value = (int32_t)((uint32_t)values->value + (change & 1 ? ~(change >> 1) : change >> 1));
    values->start = values->end;
    values->end += (uint64_t)(uint32_t)bytes_take_leb128(&values->rest) * values->address_unit;
    return values->end > values->start;
}

int32_t go_value_at(struct go_values values, uint64_t address)
{
    while (go_values_next(&values))
        if (address < values.end)
            return values.value;
    return -1;
}

/* Returns false if the address is in an inlined call, of which the table's account makes no sense. */
static bool find_inlined_call(const struct go_function *function, uint64_t address, struct go_place *place)
{
    const struct go_table *table = function->binary->go_table;
    const struct format *format = table->format;
    uint64_t value_count = number_at(function->record, RECORD_VALUE_COUNT, 4);
    if (value_count <= VALUES_OF_INLINING ||
        number_at(function->record, format->record_bytes - 1, 1) <= DATA_OF_INLINING)
        return true;
    int32_t index = go_value_at(values_of(function, format->record_bytes + VALUES_OF_INLINING * 4), address);
    if (index < 0)
        return true;
    uint64_t calls =
        table->data_base +
        number_at(function->record, format->record_bytes + (value_count + DATA_OF_INLINING) * 4, 4);
    uint8_t bytes[32];
    struct bytes call = {bytes,
                         bytes + binary_read(function->binary, calls + (uint64_t)index * format->call_bytes,
                                             bytes, format->call_bytes)};
    const char *name = fetch_string(table, PART_NAMES, number_at(call, format->call_name, 4));
    uint64_t site = function->start + number_at(call, format->call_address, 4);
    if (call.start == call.end || !name || site >= function->end || site == address)
        return false;
    place->function = name;
    place->inlined_at = site;
    return true;
}

struct go_place go_function_place(const struct go_function *function, uint64_t address)
{
    const struct go_table *table = function->binary->go_table;
    struct go_place place = {function->name};
    int32_t file = go_value_at(values_of(function, RECORD_FILES), address);
    int32_t line = go_value_at(values_of(function, RECORD_LINES), address);
    if (!find_inlined_call(function, address, &place) || file < 0 || line < 0)
        return place;
    uint64_t index = (uint64_t)number_at(function->record, RECORD_UNIT, 4) + (uint64_t)file;
    place.file = fetch_string(table, PART_FILES, fetch_number(table, PART_UNITS, index * 4));
    place.line = place.file ? (uint32_t)line : 0;
    return place;
}
