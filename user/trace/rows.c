#include "trace/rows.h"

#include "trace/format.h"

enum {
    ROW_OVERHEAD = 96,
    BATCH_BYTES = 2 << 20,
    BATCH_ROWS = BATCH_BYTES / ROW_OVERHEAD + 1
};

/* Both sides count rows through here, so the writer never makes a file that the reader would refuse. */
static int count_row(struct rows_progress *progress, uint32_t *count, size_t items, size_t item_size)
{
    progress->bytes += ROW_OVERHEAD + items * item_size;
    if (progress->bytes > TRACE_MAX_CATALOG_BYTES)
        return damaged("its names and stacks pass the limit of %d MiB", TRACE_MAX_CATALOG_BYTES >> 20);
    ++*count;
    return 0;
}

static int count_string(struct rows_progress *progress, size_t length)
{
    if (length > TRACE_MAX_STRING_BYTES)
        return damaged("a name is longer than the limit of %d bytes", TRACE_MAX_STRING_BYTES);
    return count_row(progress, &progress->counts.strings, length, 1);
}

static int count_stack(struct rows_progress *progress, size_t depth)
{
    if (depth > TRACE_MAX_STACK_DEPTH)
        return damaged("a stack is deeper than the limit of %d frames", TRACE_MAX_STACK_DEPTH);
    return count_row(progress, &progress->counts.stacks, depth, sizeof(location_id));
}

static int count_naming(struct rows_progress *progress, size_t frames)
{
    if (frames > TRACE_MAX_INLINE_DEPTH)
        return damaged("inlining is deeper than the limit of %d frames", TRACE_MAX_INLINE_DEPTH);
    return count_row(progress, &progress->counts.namings, frames, sizeof(struct frame));
}

bool rows_pending(const struct catalog *catalog, const struct rows_progress *stored)
{
    struct catalog_counts counts = catalog_counts(catalog);
    return memcmp(&counts, &stored->counts, sizeof(counts)) != 0;
}

static Heapstep__Trace__Naming *naming_message(struct naming naming, struct scratch *scratch)
{
    Heapstep__Trace__Naming *row = scratch_message(scratch, &heapstep__trace__naming__descriptor);
    row->location = naming.location;
    row->nameless = naming.is_nameless;
    row->n_functions = row->n_files = row->n_lines = naming.frame_count;
    row->functions = scratch_array(scratch, naming.frame_count, 3 * sizeof(uint32_t));
    row->files = row->functions + naming.frame_count;
    row->lines = row->files + naming.frame_count;
    for (uint32_t i = 0; i < naming.frame_count; i++) {
        row->functions[i] = naming.frames[i].function;
        row->files[i] = naming.frames[i].file;
        row->lines[i] = naming.frames[i].line;
    }
    return row;
}

/* Takes one row, from the first table that has any pending. */
static int take_row(const struct catalog *catalog, struct rows_progress *stored, struct scratch *scratch,
                    Heapstep__Trace__Rows *rows)
{
    struct catalog_counts all = catalog_counts(catalog), *next = &stored->counts;
    if (next->strings < all.strings) {
        const char *text = catalog_string(catalog, next->strings);
        rows->strings[rows->n_strings++] = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
        return count_string(stored, strlen(text));
    }
    if (next->modules < all.modules) {
        Heapstep__Trace__Module *row = scratch_message(scratch, &heapstep__trace__module__descriptor);
        row->path = catalog_module(catalog, next->modules)->path;
        row->build_id = catalog_module(catalog, next->modules)->build_id;
        rows->modules[rows->n_modules++] = row;
        return count_row(stored, &next->modules, 1, sizeof(struct module));
    }
    if (next->locations < all.locations) {
        Heapstep__Trace__Location *row = scratch_message(scratch, &heapstep__trace__location__descriptor);
        row->module = catalog_location(catalog, next->locations)->module;
        row->address = catalog_location(catalog, next->locations)->address;
        rows->locations[rows->n_locations++] = row;
        return count_row(stored, &next->locations, 1, sizeof(struct location));
    }
    if (next->stacks < all.stacks) {
        struct stack stack = catalog_stack(catalog, next->stacks);
        Heapstep__Trace__Stack *row = scratch_message(scratch, &heapstep__trace__stack__descriptor);
        row->locations = (uint32_t *)stack.locations;
        row->n_locations = stack.depth;
        row->truncated = stack.truncated;
        rows->stacks[rows->n_stacks++] = row;
        return count_stack(stored, stack.depth);
    }
    struct naming naming = catalog_naming(catalog, next->namings);
    rows->namings[rows->n_namings++] = naming_message(naming, scratch);
    return count_naming(stored, naming.frame_count);
}

static size_t batch_room(uint32_t all, uint32_t stored)
{
    return MIN(all - stored, (uint32_t)BATCH_ROWS);
}

int rows_take(const struct catalog *catalog, struct rows_progress *stored, struct scratch *scratch,
              Heapstep__Trace__Rows **rows)
{
    struct catalog_counts all = catalog_counts(catalog), next = stored->counts;
    Heapstep__Trace__Rows *batch = *rows = scratch_message(scratch, &heapstep__trace__rows__descriptor);
    batch->strings = scratch_array(scratch, batch_room(all.strings, next.strings), sizeof(*batch->strings));
    batch->modules = scratch_array(scratch, batch_room(all.modules, next.modules), sizeof(void *));
    batch->locations = scratch_array(scratch, batch_room(all.locations, next.locations), sizeof(void *));
    batch->stacks = scratch_array(scratch, batch_room(all.stacks, next.stacks), sizeof(void *));
    batch->namings = scratch_array(scratch, batch_room(all.namings, next.namings), sizeof(void *));
    for (uint64_t full = stored->bytes + BATCH_BYTES; stored->bytes < full && rows_pending(catalog, stored);)
        TRY(take_row(catalog, stored, scratch, batch));
    return 0;
}

static int check_ids(const uint32_t *ids, size_t count, uint32_t known)
{
    for (size_t i = 0; i < count; i++)
        if (ids[i] >= known)
            return damaged("a row of its tables refers to one that is not there");
    return 0;
}

/* The catalog gives a repeated row its old number, which would shift the numbers of all later rows. */
static int check_is_new(uint32_t id, uint32_t count)
{
    return id == count - 1 ? 0 : damaged("a row of its tables is repeated");
}

static int add_string(struct catalog *catalog, struct rows_progress *loaded, ProtobufCBinaryData text)
{
    TRY(count_string(loaded, text.len));
    string_id id = text.len ? catalog_add_text(catalog, (const char *)text.data, text.len) : 0;
    return check_is_new(id, loaded->counts.strings);
}

static int add_module(struct catalog *catalog, struct rows_progress *loaded,
                      const Heapstep__Trace__Module *row)
{
    TRY(check_ids((uint32_t[]){row->path, row->build_id}, 2, loaded->counts.strings));
    TRY(count_row(loaded, &loaded->counts.modules, 1, sizeof(struct module)));
    return check_is_new(catalog_add_module(catalog, (struct module){row->path, row->build_id}),
                        loaded->counts.modules);
}

static int add_location(struct catalog *catalog, struct rows_progress *loaded,
                        const Heapstep__Trace__Location *row)
{
    TRY(check_ids(&row->module, 1, loaded->counts.modules));
    TRY(count_row(loaded, &loaded->counts.locations, 1, sizeof(struct location)));
    return check_is_new(catalog_add_location(catalog, row->module, row->address), loaded->counts.locations);
}

static int add_stack(struct catalog *catalog, struct rows_progress *loaded, const Heapstep__Trace__Stack *row)
{
    TRY(check_ids(row->locations, row->n_locations, loaded->counts.locations));
    TRY(count_stack(loaded, row->n_locations));
    struct stack stack = {row->locations, (uint32_t)row->n_locations, row->truncated != 0};
    return check_is_new(catalog_add_stack(catalog, stack), loaded->counts.stacks);
}

static int add_naming(struct catalog *catalog, struct rows_progress *loaded,
                      const Heapstep__Trace__Naming *row)
{
    size_t count = row->n_functions;
    if (row->n_files != count || row->n_lines != count)
        return damaged("a location's functions, files and lines differ in number");
    TRY(check_ids(&row->location, 1, loaded->counts.locations));
    TRY(check_ids(row->functions, count, loaded->counts.strings));
    TRY(check_ids(row->files, count, loaded->counts.strings));
    TRY(count_naming(loaded, count));
    struct frame frames[TRACE_MAX_INLINE_DEPTH];
    for (size_t i = 0; i < count; i++)
        frames[i] = (struct frame){row->functions[i], row->files[i], row->lines[i]};
    catalog_add_naming(catalog, (struct naming){row->location, (uint32_t)count, frames, row->nameless != 0});
    return 0;
}

int rows_add(struct catalog *catalog, struct rows_progress *loaded, const Heapstep__Trace__Rows *rows)
{
    for (size_t i = 0; i < rows->n_strings; i++)
        TRY(add_string(catalog, loaded, rows->strings[i]));
    for (size_t i = 0; i < rows->n_modules; i++)
        TRY(add_module(catalog, loaded, rows->modules[i]));
    for (size_t i = 0; i < rows->n_locations; i++)
        TRY(add_location(catalog, loaded, rows->locations[i]));
    for (size_t i = 0; i < rows->n_stacks; i++)
        TRY(add_stack(catalog, loaded, rows->stacks[i]));
    for (size_t i = 0; i < rows->n_namings; i++)
        TRY(add_naming(catalog, loaded, rows->namings[i]));
    return 0;
}
