#include "base/table.h"
#include "binary/debug_file.h"
#include "binary/intervals.h"
#include "binary/private.h"

enum {
    VERSION_HIDDEN = 0x8000
};

struct entry {
    struct symbol symbol;
    uint64_t name_hash;
    uint32_t name_length;
};

struct symbols {
    VECTOR(struct entry) entries; /* by address; of aliases, the best name first */
    struct symbol *list;          /* the same, as callers see them */
    VECTOR(char *) copied_names;
    VECTOR(const char *) imports;
    struct table by_name; /* to indexes; names with one hash take the keys that follow it */
    intervals functions;
    uint64_t name_bytes;
};

void symbols_destroy(struct symbols *symbols)
{
    if (!symbols)
        return;
    vector_for_each(name, &symbols->copied_names)
        free(*name);
    vector_free(&symbols->copied_names);
    vector_free(&symbols->entries);
    vector_free(&symbols->imports);
    vector_free(&symbols->functions);
    table_free(&symbols->by_name);
    free(symbols->list);
    free(symbols);
}

static bool names_a_place(const GElf_Sym *raw, const char *name)
{
    unsigned type = GELF_ST_TYPE(raw->st_info);
    if (raw->st_shndx == SHN_ABS || raw->st_shndx == SHN_COMMON || raw->st_size > UINT64_MAX - raw->st_value)
        return false;
    /* arm64 marks code and data with "$x" and "$d". */
    return type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_OBJECT ||
           (type == STT_NOTYPE && *name != '$');
}

static void add_symbol(struct symbols *symbols, const GElf_Sym *raw, const char *name, bool is_dynamic,
                       bool is_old_version)
{
    size_t length = strnlen(name, MAX_SYMBOL_NAME_BYTES);
    symbols->name_bytes += length;
    if (!length || length == MAX_SYMBOL_NAME_BYTES)
        return;
    if (raw->st_shndx == SHN_UNDEF) {
        if (is_dynamic)
            vector_push(&symbols->imports, name);
        return;
    }
    if (!names_a_place(raw, name))
        return;
    const char *version = is_dynamic ? NULL : memchr(name + 1, '@', length - 1);
    if (version) {
        is_old_version = version[1] != '@';
        length = (size_t)(version - name);
        vector_push(&symbols->copied_names, xstrndup(name, length));
        name = *vector_last(&symbols->copied_names);
    }
    unsigned type = GELF_ST_TYPE(raw->st_info);
    bool is_local = GELF_ST_BIND(raw->st_info) == STB_LOCAL;
    struct symbol symbol = {.name = name,
                            .address = raw->st_value,
                            .size = raw->st_size,
                            .is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
                            .is_exported = is_dynamic && !is_local,
                            .is_ifunc = type == STT_GNU_IFUNC,
                            .is_local = is_local,
                            .is_weak = GELF_ST_BIND(raw->st_info) == STB_WEAK,
                            .is_old_version = is_old_version};
    vector_push(&symbols->entries, (struct entry){symbol, hash_bytes(name, length), (uint32_t)length});
}

static void add_table(struct symbols *symbols, const struct elf_file *file, unsigned type)
{
    struct section table, version_table;
    if (!file || !elf_file_find_section_of_type(file, type, &table))
        return;
    bool is_dynamic = type == SHT_DYNSYM;
    Elf_Data *data = section_data(&table), *versions = NULL;
    if (is_dynamic && elf_file_find_section_of_type(file, SHT_GNU_versym, &version_table))
        versions = section_data(&version_table);
    struct strings names = elf_file_strings(file, table.header.sh_link);
    GElf_Sym raw;
    for (int i = 1; i < MAX_SYMBOLS && symbols->name_bytes < MAX_SECTION_BYTES && gelf_getsym(data, i, &raw);
         i++) {
        GElf_Versym version = 0;
        gelf_getversym(versions, i, &version);
        add_symbol(symbols, &raw, strings_at(names, raw.st_name), is_dynamic, version & VERSION_HIDDEN);
    }
}

/* Lower is better: what a lookup by name should find. */
static unsigned binding_rank(const struct entry *entry)
{
    return entry->symbol.is_old_version * 4U + !entry->symbol.is_exported * 2U + entry->symbol.is_local;
}

/* Lower is better: what a person would call this address. */
static uint64_t alias_rank(const struct entry *entry)
{
    const struct symbol *symbol = &entry->symbol;
    bool is_reserved = symbol->name[0] == '_' && symbol->name[1] != 'Z';
    uint64_t rank = !symbol->is_function * 4U + !symbol->size * 2U + symbol->is_ifunc;
    return ((rank * 8 + binding_rank(entry)) * 2 + is_reserved) * MAX_SYMBOL_NAME_BYTES + entry->name_length;
}

static int compare_entries(const void *left_item, const void *right_item)
{
    const struct entry *left = left_item, *right = right_item;
    if (left->symbol.address != right->symbol.address)
        return COMPARE(left->symbol.address, right->symbol.address);
    return COMPARE(alias_rank(left), alias_rank(right)) ?: strcmp(left->symbol.name, right->symbol.name);
}

/* .symtab repeats .dynsym, which was read first and knows more. */
static void drop_repeats(struct symbols *symbols)
{
    struct table seen = TABLE_OF(uint32_t);
    size_t kept = 0;
    vector_for_each(entry, &symbols->entries) {
        bool is_new;
        uint32_t *index = table_insert(&seen, entry->name_hash ^ hash_mix(entry->symbol.address), &is_new);
        if (!is_new) {
            symbols->entries.items[*index].symbol.is_old_version &=
                entry->symbol.is_old_version || !entry->symbol.is_exported;
            continue;
        }
        *index = (uint32_t)kept;
        symbols->entries.items[kept++] = *entry;
    }
    symbols->entries.count = kept;
    table_free(&seen);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static struct symbols *symbols_of(struct binary *binary)
{
    if (binary->symbols)
        return binary->symbols;
    struct symbols *symbols = binary->symbols = NEW(struct symbols);
    symbols->by_name = TABLE_OF(uint32_t);
    add_table(symbols, binary->file, SHT_DYNSYM);
    add_table(symbols, binary->file, SHT_SYMTAB);
    add_table(symbols, debug_file_local(binary), SHT_SYMTAB);
    drop_repeats(symbols);
    vector_sort(&symbols->entries, compare_entries);
    vector_sort(&symbols->imports, compare_names);
    symbols->list = xcalloc(symbols->entries.count, sizeof(*symbols->list));
    for (size_t i = 0; i < symbols->entries.count; i++) {
        const struct symbol *symbol = &symbols->entries.items[i].symbol;
        symbols->list[i] = *symbol;
        /* A symbol without a size is known to cover its first byte only. */
        if (symbol->is_function && (i == 0 || symbols->list[i - 1].address != symbol->address))
            intervals_add(&symbols->functions, symbol->address, symbol->address + MAX(symbol->size, 1), i);
    }
    intervals_sort(&symbols->functions);
    return symbols;
}

const struct symbol *binary_symbols(struct binary *binary, size_t *count)
{
    const struct symbols *symbols = symbols_of(binary);
    *count = symbols->entries.count;
    return symbols->list;
}

bool binary_is_stripped(struct binary *binary)
{
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count; i++)
        if (symbols[i].is_function && !symbols[i].is_exported)
            return false;
    return true;
}

/* The slot of that name, or else NULL and in `key` the place for it. */
static uint32_t *find_name(const struct symbols *symbols, const char *name, uint64_t *key)
{
    for (uint32_t *index; (index = table_find(&symbols->by_name, *key)); ++*key)
        if (strcmp(symbols->list[*index].name, name) == 0)
            return index;
    return NULL;
}

static void index_names(struct symbols *symbols)
{
    for (uint32_t i = 0; i < symbols->entries.count; i++) {
        const struct entry *entry = &symbols->entries.items[i];
        uint64_t key = entry->name_hash;
        uint32_t *index = find_name(symbols, entry->symbol.name, &key);
        if (!index)
            *(uint32_t *)table_insert(&symbols->by_name, key, NULL) = i;
        else if (binding_rank(entry) < binding_rank(&symbols->entries.items[*index]))
            *index = i;
    }
}

const struct symbol *binary_find_symbol(struct binary *binary, const char *name)
{
    struct symbols *symbols = symbols_of(binary);
    if (!symbols->by_name.count)
        index_names(symbols);
    uint64_t key = hash_bytes(name, strlen(name));
    const uint32_t *index = find_name(symbols, name, &key);
    return index ? &symbols->list[*index] : NULL;
}

const struct symbol *binary_function_at(struct binary *binary, uint64_t address)
{
    const struct symbols *symbols = symbols_of(binary);
    const struct interval *found = intervals_find(&symbols->functions, address);
    return found ? &symbols->list[found->value] : NULL;
}

bool binary_imports(struct binary *binary, const char *name)
{
    const struct symbols *symbols = symbols_of(binary);
    return symbols->imports.count &&
           bsearch(&name, symbols->imports.items, symbols->imports.count, sizeof(name), compare_names);
}

uint64_t symbols_next_address(struct binary *binary, uint64_t address)
{
    const struct symbols *symbols = symbols_of(binary);
    size_t low = 0, high = symbols->entries.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (symbols->list[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low < symbols->entries.count ? symbols->list[low].address : UINT64_MAX;
}
