/* The array of probe sites that BPF reads. abi/probes.h explains them. */
#pragma once

#include "base/ranges.h"
#include "kernel/kernel.h"

struct site_table *site_table_create(const struct programs *programs);
void site_table_destroy(struct site_table *table);

/* False if there is no run of that many free sites. */
bool site_table_take(struct site_table *table, size_t count, struct range *sites);
void site_table_give_back(struct site_table *table, struct range *sites);
void site_table_set(struct site_table *table, uint32_t index, const struct probe_site *site);

/* Whether a marker is cheaper to probe on its long nop than on its short one. */
bool site_table_favours_long_nop(const struct site_table *table);
/* What the kernel's part of an ordinary hit costs here. */
uint64_t site_table_trap_ns(const struct site_table *table);
