/* Builds one pprof profile from a catalog's stacks. All text is copied, and made printable. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/guard.h"
#include "event/catalog.h"

struct pprof_type {
    const char *name, *unit; /* as "inuse_space", "bytes" */
};

struct pprof_header {
    const struct pprof_type *sample_types;
    size_t sample_type_count;
    const char *default_sample_type; /* NULL: readers show the last */
    struct pprof_type period_type;   /* may be left out */
    int64_t period;
    uint64_t start_epoch_ns, duration_ns;
};

struct pprof_label {
    const char *key;
    const char *text; /* NULL for a number; a label with empty text is left out */
    int64_t number;
};

struct pprof_builder;

/* The catalog is borrowed. Its names are read only by pprof_builder_finish, so late ones count. */
struct pprof_builder *pprof_builder_create(const struct catalog *catalog, const struct pprof_header *header);
void pprof_builder_destroy(struct pprof_builder *builder);
DEFINE_GUARD(struct pprof_builder *, pprof_builder_destroy)

/* One value for each sample type. Samples of equal stack and labels are summed; all zeros adds nothing. */
void pprof_builder_add(struct pprof_builder *builder, stack_id stack, const int64_t *values,
                       const struct pprof_label *labels, size_t label_count);
void pprof_builder_add_comment(struct pprof_builder *builder, const char *text);
size_t pprof_builder_sample_count(const struct pprof_builder *builder);

/*
 * The gzipped profile, which the caller frees. An empty stack gets the one frame `[unknown]`, and a
 * truncated one the root `[truncated]`, so that no viewer drops their values or takes them for whole.
 */
int pprof_builder_finish(struct pprof_builder *builder, uint8_t **bytes, size_t *size);
