#include "kernel/unwind_tables.h"

#include "base/clock.h"
#include "base/table.h"
#include "kernel/programs.h"

/* A program may be in the middle of a walk, and a new child starts with its parent's layout. */
#define LAYOUT_GRACE_NS (200 * NS_PER_MS)

struct retired_layout {
    struct range range;
    uint64_t time;
};

struct unwind_tables {
    const struct programs *programs;
    struct table rule_numbers; /* by the rule's own eight bytes */
    struct ranges rows, mappings;
    size_t rows_taken;
    struct range layouts[MAX_PROCESSES]; /* by slot, each with its header */
    VECTOR(struct retired_layout) retired;
    uint32_t last_version;
};

struct unwind_tables *unwind_tables_create(const struct programs *programs)
{
    struct unwind_tables *tables = NEW(struct unwind_tables);
    tables->programs = programs;
    tables->rule_numbers = TABLE_OF(uint32_t);
    tables->rows.capacity = MAX_RULE_ROWS;
    tables->mappings.capacity = MAX_CODE_MAPPINGS;
    return tables;
}

void unwind_tables_destroy(struct unwind_tables *tables)
{
    if (!tables)
        return;
    table_free(&tables->rule_numbers);
    ranges_free(&tables->rows);
    ranges_free(&tables->mappings);
    vector_free(&tables->retired);
    free(tables);
}

bool unwind_tables_take_rows(struct unwind_tables *tables, size_t count, struct range *rows)
{
    bool is_taken = ranges_take(&tables->rows, count, rows);
    tables->rows_taken += rows->count;
    return is_taken;
}

void unwind_tables_give_back_rows(struct unwind_tables *tables, struct range *rows)
{
    tables->rows_taken -= rows->count;
    ranges_give_back(&tables->rows, rows);
}

size_t unwind_tables_rows_taken(const struct unwind_tables *tables)
{
    return tables->rows_taken;
}

/* The last number is kept for the rules that no longer fit. */
static uint32_t rule_number(struct unwind_tables *tables, struct unwind_rule rule)
{
    uint64_t key;
    memcpy(&key, &rule, sizeof(key));
    uint32_t *number = table_find(&tables->rule_numbers, key);
    if (number)
        return *number;
    uint32_t next = (uint32_t)tables->rule_numbers.count;
    if (next == MAX_RULES - 1)
        rule = (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    else
        *(uint32_t *)table_insert(&tables->rule_numbers, key, NULL) = next;
    tables->programs->rules[next] = rule;
    return next;
}

void unwind_tables_set_row(struct unwind_tables *tables, uint32_t index, uint32_t address,
                           struct unwind_rule rule)
{
    tables->programs->rule_rows[index] = (struct rule_row){address, rule_number(tables, rule)};
}

void unwind_tables_set_block(struct unwind_tables *tables, uint32_t index, struct range rows)
{
    union row_block *entry = (union row_block *)&tables->programs->rule_rows[index];
    __atomic_store_n(&entry->word, (union row_block){{rows.first, rows.count}}.word, __ATOMIC_RELEASE);
}

struct range unwind_tables_block(const struct unwind_tables *tables, uint32_t index)
{
    const union row_block *entry = (const union row_block *)&tables->programs->rule_rows[index];
    return (struct range){entry->first_row, entry->row_count};
}

struct unwind_rule unwind_tables_find_rule(const struct unwind_tables *tables, struct range rows,
                                           uint64_t offset)
{
    const struct rule_row *row = &tables->programs->rule_rows[rows.first];
    for (uint32_t count = rows.count; count > 1; count -= count / 2)
        row += row[count / 2].address <= offset ? count / 2 : 0;
    return row->address <= offset ? tables->programs->rules[row->rule] : (struct unwind_rule){0};
}

uint64_t unwind_tables_image(const struct unwind_tables *tables, uint32_t slot)
{
    return __atomic_load_n(&tables->programs->processes[slot].inherited.image, __ATOMIC_SEQ_CST);
}

uint64_t unwind_tables_replace_image(struct unwind_tables *tables, uint32_t slot, uint64_t current)
{
    __u64 expected = current, image = programs_next_id(tables->programs);
    return __atomic_compare_exchange_n(&tables->programs->processes[slot].inherited.image, &expected, image,
                                       false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
               ? image
               : 0;
}

bool unwind_tables_publish(struct unwind_tables *tables, uint32_t slot, uint64_t image,
                           const struct code_mapping *mappings, size_t count)
{
    count = MIN(count, (size_t)LAYOUT_MAX_MAPPINGS);
    struct range range;
    if (!ranges_take(&tables->mappings, count + 1, &range))
        return false;
    struct code_mapping *header = &tables->programs->code_mappings[range.first];
    *header = (struct code_mapping){.start = image};
    memcpy(header + 1, mappings, count * sizeof(*mappings));
    uint64_t layout = (uint64_t)++tables->last_version << 32 | (range.first + 1) << LAYOUT_COUNT_BITS | count;
    __atomic_store_n(&tables->programs->processes[slot].inherited.layout, layout, __ATOMIC_SEQ_CST);
    unwind_tables_retire(tables, slot);
    tables->layouts[slot] = range;
    return true;
}

void unwind_tables_retire(struct unwind_tables *tables, uint32_t slot)
{
    if (tables->layouts[slot].count)
        vector_push(&tables->retired, (struct retired_layout){tables->layouts[slot], clock_now_ns()});
    tables->layouts[slot] = (struct range){0};
}

void unwind_tables_tidy(struct unwind_tables *tables)
{
    while (tables->retired.count && clock_now_ns() > tables->retired.items[0].time + LAYOUT_GRACE_NS) {
        ranges_give_back(&tables->mappings, &tables->retired.items[0].range);
        vector_remove(&tables->retired, 0);
    }
}
