/* A hash table from 64-bit keys to fixed-size values. Inserting or removing moves the values. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct table {
    size_t value_size, count, capacity;
    unsigned char *slots; /* each a key, then its value */
    bool has_zero_key;    /* 0 marks an empty slot, so that key has a slot of its own, at the end */
};

#define TABLE_OF(type) ((struct table){.value_size = sizeof(type)})

/* Leaves the table empty and usable. */
void table_free(struct table *table);
void *table_find(const struct table *table, uint64_t key);
/* Finds the key's value, or adds a zeroed one. `added` may be NULL. */
__attribute__((returns_nonnull)) void *table_insert(struct table *table, uint64_t key, bool *added);
bool table_remove(struct table *table, uint64_t key);
/* For tables of pointers: the pointer itself, or NULL. */
void *table_find_pointer(const struct table *table, uint64_t key);
void table_set_pointer(struct table *table, uint64_t key, void *pointer);

/* The value after `previous`, or the first after NULL. The table must not change meanwhile. */
void *table_next(const struct table *table, const void *previous);
uint64_t table_key_of(const void *value);
/* NOLINTBEGIN(bugprone-macro-parentheses): value is a declarator. */
#define table_for_each(type, value, table)                                                                   \
    for (__typeof__(type) *value = table_next(table, NULL); value; value = table_next(table, value))
/* NOLINTEND(bugprone-macro-parentheses) */

static inline uint64_t hash_mix(uint64_t value)
{
    value = (value ^ value >> 32) * 0x9e3779b97f4a7c15;
    value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    return value ^ value >> 32;
}

uint64_t hash_bytes(const void *bytes, size_t size);
