#include "elf_fixture.h"

#include "unit.h"

uint8_t *elf_fixture_bytes(const char *name, size_t *size)
{
    enum {
        CAPACITY = 1 << 20
    };
    AUTO_FREE char *path = xasprintf("%s/fixtures/%s.so", getenv("HEAPSTEP_BUILD") ?: "build", name);
    GUARD(fclose) FILE *file = fopen(path, "rbe");
    assert_non_null(file);
    uint8_t *bytes = xcalloc(CAPACITY, 1);
    *size = fread(bytes, 1, CAPACITY, file);
    assert_in_range(*size, 1, CAPACITY - 1);
    return bytes;
}

struct binary *elf_fixture_open(const char *name)
{
    size_t size;
    AUTO_FREE uint8_t *bytes = elf_fixture_bytes(name, &size);
    struct binary *binary = binary_open_memory(bytes, size, name);
    assert_non_null(binary);
    return binary;
}

expectations elf_fixture_expectations(struct binary *binary)
{
    struct {
        int32_t function, address; /* each relative to itself */
        int32_t kind, values[4];
    } record;
    expectations list = {0};
    const struct symbol *table = binary_find_symbol(binary, "expectations");
    assert_non_null(table);
    for (uint64_t at = table->address; at < table->address + table->size; at += sizeof(record)) {
        assert_int_equal(binary_read(binary, at, &record, sizeof(record)), sizeof(record));
        struct expectation *added = vector_add(&list);
        *added = (struct expectation){at + (uint64_t)record.function,
                                      at + sizeof(record.function) + (uint64_t)record.address, record.kind};
        memcpy(added->values, record.values, sizeof(record.values));
    }
    assert_true(list.count > 20);
    return list;
}
