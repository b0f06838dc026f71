#include "base/table.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

static size_t slot_size(const struct table *table)
{
    return sizeof(uint64_t) + roundup(table->value_size, sizeof(uint64_t));
}

static uint64_t *slot_at(const struct table *table, size_t index)
{
    return (uint64_t *)(table->slots + index * slot_size(table));
}

/* The index that holds the key, or where it would go. */
static inline size_t index_of(const struct table *table, uint64_t key)
{
    if (!key)
        return table->capacity;
    size_t mask = table->capacity - 1, index = hash_mix(key) & mask;
    while (*slot_at(table, index) && *slot_at(table, index) != key)
        index = (index + 1) & mask;
    return index;
}

static bool is_used(const struct table *table, size_t index)
{
    return index == table->capacity ? table->has_zero_key : *slot_at(table, index) != 0;
}

static void grow(struct table *table)
{
    struct table old = *table;
    table->capacity = old.capacity ? old.capacity * 2 : 8;
    table->slots = xcalloc(table->capacity + 1, slot_size(table));
    for (size_t index = 0; old.slots && index <= old.capacity; index++) {
        const uint64_t *slot = slot_at(&old, index);
        if (is_used(&old, index))
            memcpy(slot_at(table, index_of(table, *slot)), slot, slot_size(table));
    }
    free(old.slots);
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){.value_size = table->value_size};
}

void *table_find(const struct table *table, uint64_t key)
{
    if (!table->count)
        return NULL;
    size_t index = index_of(table, key);
    return is_used(table, index) ? slot_at(table, index) + 1 : NULL;
}

void *table_insert(struct table *table, uint64_t key, bool *added)
{
    if (table->count * 4 >= table->capacity * 3)
        grow(table);
    size_t index = index_of(table, key);
    uint64_t *slot = slot_at(table, index);
    bool is_new = !is_used(table, index);
    if (is_new) {
        *slot = key;
        memset(slot + 1, 0, table->value_size);
        table->has_zero_key |= !key;
        table->count++;
    }
    if (added)
        *added = is_new;
    return slot + 1;
}

bool table_remove(struct table *table, uint64_t key)
{
    if (!table->count)
        return false;
    size_t hole = index_of(table, key), mask = table->capacity - 1;
    if (!is_used(table, hole))
        return false;
    table->count--;
    if (!key) {
        table->has_zero_key = false;
        return true;
    }
    /* Shift later entries back, so that look-ups need no tombstones. */
    for (size_t index = (hole + 1) & mask; *slot_at(table, index); index = (index + 1) & mask) {
        size_t home = hash_mix(*slot_at(table, index)) & mask;
        if (((index - home) & mask) >= ((index - hole) & mask)) {
            memcpy(slot_at(table, hole), slot_at(table, index), slot_size(table));
            hole = index;
        }
    }
    *slot_at(table, hole) = 0;
    return true;
}

void *table_find_pointer(const struct table *table, uint64_t key)
{
    void **value = table_find(table, key);
    return value ? *value : NULL;
}

void table_set_pointer(struct table *table, uint64_t key, void *pointer)
{
    *(void **)table_insert(table, key, NULL) = pointer;
}

void *table_next(const struct table *table, const void *previous)
{
    if (!table->count)
        return NULL;
    size_t index = 0;
    if (previous)
        index =
            ((size_t)((const unsigned char *)previous - table->slots) - sizeof(uint64_t)) / slot_size(table) +
            1;
    for (; index <= table->capacity; index++)
        if (is_used(table, index))
            return slot_at(table, index) + 1;
    return NULL;
}

uint64_t table_key_of(const void *value)
{
    return ((const uint64_t *)value)[-1];
}

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = size;
    for (size_t done = 0; done < size; done += sizeof(uint64_t)) {
        uint64_t word = 0;
        if (size - done >= sizeof(word))
            memcpy(&word, (const char *)bytes + done, sizeof(word));
        /* A short copy into the word would stall the load of it. */
        for (size_t i = size; size - done < sizeof(word) && i > done; i--)
            word = word << 8 | ((const uint8_t *)bytes)[i - 1];
        hash = hash_mix(hash ^ word) + 1;
    }
    return hash;
}
