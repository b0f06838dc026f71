#include "kernel/site_table.h"

#include "kernel/calibrate.h"
#include "kernel/programs.h"

struct site_table {
    const struct programs *programs;
    struct ranges taken;
};

struct site_table *site_table_create(const struct programs *programs)
{
    struct site_table *table = NEW(struct site_table);
    *table = (struct site_table){programs, {.capacity = MAX_SITES}};
    return table;
}

void site_table_destroy(struct site_table *table)
{
    if (table)
        ranges_free(&table->taken);
    free(table);
}

bool site_table_take(struct site_table *table, size_t count, struct range *sites)
{
    return ranges_take(&table->taken, count, sites);
}

void site_table_give_back(struct site_table *table, struct range *sites)
{
    ranges_give_back(&table->taken, sites);
}

void site_table_set(struct site_table *table, uint32_t index, const struct probe_site *site)
{
    table->programs->sites[index] = *site;
}

bool site_table_favours_long_nop(const struct site_table *table)
{
    return calibrate_favours_long_nop(&table->programs->globals->traps);
}

uint64_t site_table_trap_ns(const struct site_table *table)
{
    return table->programs->globals->traps.emulated;
}
