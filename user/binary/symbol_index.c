#include "binary/symbol_index.h"

#include "base/radix_sort.h"
#include "binary/debug_file.h"
#include "binary/embedded_file.h"

enum {
    VERSION_HIDDEN = 0x8000,
    LARGEST_HELD_TABLE = 1 << 20,
    SYMBOLS_PER_READ = 4096,
    WINDOW_BITS = 18, /* names are read 256 KiB at a time, which fits the processor's cache */
    WINDOW_BYTES = (1 << WINDOW_BITS) + MAX_SYMBOL_NAME_BYTES
};

/* Quicker than hash_bytes() on long names, as one multiplication is all that each word waits for. */
uint64_t symbol_name_hash(const char *name, size_t length)
{
    uint64_t hash = length, word = 0;
    for (; length >= sizeof(word); name += sizeof(word), length -= sizeof(word)) {
        memcpy(&word, name, sizeof(word));
        hash = ((hash << 29 | hash >> 35) ^ word) * 0x9e3779b97f4a7c15;
    }
    return hash_mix(hash) ^ hash_bytes(name, length);
}

/* Visits the entries from `first` on whose names are in that source, in the order of the names. */
static void read_names_of(const struct symbol_index *index, size_t source, const struct elf_file *file,
                          size_t first, name_visitor *visit, void *context)
{
    const struct name_source *names = &index->sources.items[source];
    VECTOR(uint64_t) order = {0};
    for (size_t i = first; i < index->entries.count; i++) {
        const struct symbol_entry *entry = &index->entries.items[i];
        if (entry->source == source && !entry->is_held)
            vector_push(&order, (uint64_t)entry->name_offset << 32 | i);
    }
    radix_sort(order.items, order.count, sizeof(*order.items), 32 + WINDOW_BITS);
    AUTO_FREE char *window = xreallocarray(NULL, MIN(names->size, (uint64_t)WINDOW_BYTES) + 1, 1);
    uint64_t start = UINT64_MAX, size = 0;
    vector_for_each(key, &order) {
        uint64_t offset = *key >> 32;
        if (offset >> WINDOW_BITS != start >> WINDOW_BITS) {
            start = offset >> WINDOW_BITS << WINDOW_BITS;
            size = elf_file_read(file, names->offset + start, window,
                                 MIN(names->size - start, (uint64_t)WINDOW_BYTES));
            window[size] = '\0';
        }
        visit(context, (uint32_t)*key, window + MIN(offset - start, size));
    }
    vector_free(&order);
}

void symbol_index_read_names(const struct symbol_index *index, name_visitor *visit, void *context)
{
    for (size_t i = 0; i < index->sources.count; i++)
        if (index->sources.items[i].file)
            read_names_of(index, i, index->sources.items[i].file, 0, visit, context);
}

char *symbol_index_read_name(const struct symbol_index *index, const struct symbol_entry *entry)
{
    const struct name_source *names = &index->sources.items[entry->source];
    char *name = xcalloc(entry->name_length + 1, 1);
    elf_file_read(names->file, names->offset + entry->name_offset, name, entry->name_length);
    return name;
}

static void hold_name(struct symbol_index *index, struct symbol_entry *entry, const char *name)
{
    entry->is_held = true;
    entry->name_offset = (uint32_t)index->held_names.count;
    index->held_names.count += entry->name_length + 1;
    vector_reserve(&index->held_names, index->held_names.count);
    *(char *)mempcpy(index->held_names.items + entry->name_offset, name, entry->name_length) = '\0';
}

/* Rust's older mangling is that of C++, with a hash as the last part. */
static bool is_surely_cxx(const char *name)
{
    return name[0] == '_' && name[1] == 'Z' && !strstr(name, "17h");
}

struct table_reading {
    struct symbol_index *index;
    bool is_dynamic;
    size_t first_import; /* the entries from here on stand for imports */
};

/* An entry that is left without a length is dropped. */
static void take_name(void *context, size_t position, const char *name)
{
    const struct table_reading *reading = context;
    struct symbol_index *index = reading->index;
    struct symbol_entry *entry = &index->entries.items[position];
    size_t length = index->name_bytes < MAX_SECTION_BYTES ? strnlen(name, MAX_SYMBOL_NAME_BYTES) : 0;
    index->name_bytes += length;
    /* arm64 marks code and data with "$x" and "$d". */
    if (!length || length == MAX_SYMBOL_NAME_BYTES || (*name == '$' && !entry->is_function && !entry->size))
        return;
    if (position >= reading->first_import) {
        table_insert(&index->imports, symbol_name_hash(name, length), NULL);
        return;
    }
    const char *version = reading->is_dynamic ? NULL : memchr(name + 1, '@', length - 1);
    if (version)
        entry->is_old_version = version[1] != '@';
    entry->name_length = (uint16_t)(version ? (size_t)(version - name) : length);
    entry->name_hash = symbol_name_hash(name, entry->name_length);
    entry->is_reserved = name[0] == '_' && name[1] != 'Z';
    if (!index->sources.items[entry->source].file || !is_surely_cxx(name))
        hold_name(index, entry, name);
}

static bool names_a_place(const Elf64_Sym *raw)
{
    unsigned type = ELF64_ST_TYPE(raw->st_info);
    if (raw->st_shndx == SHN_UNDEF || raw->st_shndx == SHN_ABS || raw->st_shndx == SHN_COMMON ||
        raw->st_size > UINT64_MAX - raw->st_value)
        return false;
    return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT || type == STT_NOTYPE;
}

static struct symbol_entry entry_of(const Elf64_Sym *raw, size_t source, bool is_dynamic, bool is_old_version)
{
    unsigned type = ELF64_ST_TYPE(raw->st_info), binding = ELF64_ST_BIND(raw->st_info);
    return (struct symbol_entry){.address = raw->st_value,
                                 .size = raw->st_size,
                                 .name_offset = raw->st_name,
                                 .source = (uint8_t)source,
                                 .is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
                                 .is_exported = is_dynamic && binding != STB_LOCAL,
                                 .is_ifunc = type == STT_GNU_IFUNC,
                                 .is_local = binding == STB_LOCAL,
                                 .is_weak = binding == STB_WEAK,
                                 .is_old_version = is_old_version};
}

/* libelf would keep a copy of the whole table for as long as the file is open. */
static void read_entries(struct table_reading *reading, const struct elf_file *file, const GElf_Shdr *table)
{
    struct symbol_index *index = reading->index;
    struct section version_table;
    Elf_Data *versions = NULL;
    if (reading->is_dynamic && elf_file_find_section_of_type(file, SHT_GNU_versym, &version_table))
        versions = section_data(&version_table);
    size_t source = index->sources.count - 1;
    size_t count = MIN(table->sh_size / sizeof(Elf64_Sym), (size_t)MAX_SYMBOLS);
    AUTO_FREE Elf64_Sym *batch = xreallocarray(NULL, SYMBOLS_PER_READ, sizeof(*batch));
    VECTOR(struct symbol_entry) imports = {0};
    for (size_t i = 1; i < count; i++) {
        const Elf64_Sym *raw = &batch[(i - 1) % SYMBOLS_PER_READ];
        size_t size = MIN(count - i, (size_t)SYMBOLS_PER_READ) * sizeof(*raw);
        if (raw == batch && elf_file_read(file, table->sh_offset + i * sizeof(*raw), batch, size) != size)
            break;
        GElf_Versym version = 0;
        if (versions)
            gelf_getversym(versions, (int)i, &version);
        struct symbol_entry entry = entry_of(raw, source, reading->is_dynamic, version & VERSION_HIDDEN);
        if (raw->st_name >= index->sources.items[source].size)
            continue;
        if (names_a_place(raw))
            vector_push(&index->entries, entry);
        else if (raw->st_shndx == SHN_UNDEF && reading->is_dynamic)
            vector_push(&imports, entry);
    }
    reading->first_import = index->entries.count;
    vector_for_each(entry, &imports)
        vector_push(&index->entries, *entry);
    vector_free(&imports);
}

static void add_table(struct symbol_index *index, const struct elf_file *file, unsigned type)
{
    struct section table;
    GElf_Shdr strings;
    if (!file || !elf_file_find_section_of_type(file, type, &table) ||
        !elf_file_find_strings(file, &table, &strings))
        return;
    bool may_stay = strings.sh_size > LARGEST_HELD_TABLE && !file->image;
    vector_push(&index->sources,
                (struct name_source){may_stay ? elf_file_reopen(file, "a file's names") : NULL,
                                     strings.sh_offset, strings.sh_size});
    size_t first = index->entries.count;
    struct table_reading reading = {index, type == SHT_DYNSYM};
    read_entries(&reading, file, &table.header);
    read_names_of(index, index->sources.count - 1, file, first, take_name, &reading);
}

unsigned symbol_binding_rank(const struct symbol_entry *entry)
{
    return entry->is_old_version * 4U + !entry->is_exported * 2U + entry->is_local;
}

/* Lower is better: what a person would call this address. */
static uint64_t alias_rank(const struct symbol_entry *entry)
{
    uint64_t rank = !entry->is_function * 4U + !entry->size * 2U + entry->is_ifunc;
    rank = (rank * 8 + symbol_binding_rank(entry)) * 2 + entry->is_reserved;
    return (rank * MAX_SYMBOL_NAME_BYTES + entry->name_length) * 2 + !entry->is_held;
}

static int compare_aliases(const void *left_item, const void *right_item, void *held_names)
{
    const struct symbol_entry *left = left_item, *right = right_item;
    if (alias_rank(left) != alias_rank(right))
        return COMPARE(alias_rank(left), alias_rank(right));
    return left->is_held
               ? strcmp((char *)held_names + left->name_offset, (char *)held_names + right->name_offset)
               : COMPARE(left->name_hash, right->name_hash);
}

static int compare_hashes(const void *left_item, const void *right_item)
{
    const struct symbol_entry *left = left_item, *right = right_item;
    return COMPARE(left->name_hash, right->name_hash) ?: COMPARE(left->source, right->source);
}

/* Moves the names of one address to `to`, best first, and returns how many there are. */
static size_t settle_aliases(const struct symbol_index *index, struct symbol_entry *to,
                             struct symbol_entry *from, size_t count)
{
    if (count > 1)
        qsort(from, count, sizeof(*from), compare_hashes);
    size_t kept = 0;
    for (const struct symbol_entry *entry = from; entry < from + count; entry++) {
        /* .symtab repeats .dynsym, which was read first and knows more. */
        if (kept && to[kept - 1].name_hash == entry->name_hash)
            to[kept - 1].is_old_version &= entry->is_old_version || !entry->is_exported;
        else if (entry->name_length)
            to[kept++] = *entry;
    }
    if (kept > 1)
        qsort_r(to, kept, sizeof(*to), compare_aliases, index->held_names.items);
    return kept;
}

void symbol_index_init(struct symbol_index *index, struct binary *binary)
{
    *index = (struct symbol_index){.imports = TABLE_OF(bool)};
    add_table(index, binary->file, SHT_DYNSYM);
    add_table(index, binary->file, SHT_SYMTAB);
    add_table(index, debug_file_local(binary), SHT_SYMTAB);
    add_table(index, embedded_file_of(binary), SHT_SYMTAB);

    struct symbol_entry *entries = index->entries.items;
    radix_sort(entries, index->entries.count, sizeof(*entries), 0);
    size_t kept = 0;
    for (size_t first = 0, end = 0; first < index->entries.count; first = end) {
        while (end < index->entries.count && entries[end].address == entries[first].address)
            end++;
        kept += settle_aliases(index, entries + kept, entries + first, end - first);
    }
    index->entries.items = xreallocarray(entries, kept, sizeof(*entries));
    index->entries.count = index->entries.capacity = kept;
}

void symbol_index_deinit(struct symbol_index *index)
{
    vector_for_each(source, &index->sources)
        elf_file_close(source->file);
    vector_free(&index->sources);
    vector_free(&index->entries);
    vector_free(&index->held_names);
    table_free(&index->imports);
}
