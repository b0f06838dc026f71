#include "code/unwind_rows.h"

#include "base/log.h"
#include "base/worker.h"
#include "binary/unwind_rules.h"
#include "code/files_private.h"
#include "kernel/unwind_tables.h"
#include "target/pagemap.h"

enum {
    /* Of call frame information. See is_for_blocks(). */
    VERY_LARGE_BYTES = 4 << 20,
    LARGE_BYTES = 512 << 10,
    BLOCK_BYTES = 1 << ROW_BLOCK_BITS,
    /* About a second's work. TensorFlow has 100 MiB of its 330 in memory once it has started. */
    MOST_RESIDENT_BYTES = 192 << 20,
    /* Each holds a few descriptors while it waits, and the programs need some too. */
    MAX_CONVERSIONS_AHEAD = 32
};

static bool take_rows(struct files *files, size_t count, struct range *rows)
{
    while (!unwind_tables_take_rows(files->kernel->unwind, count, rows))
        if (count > MAX_RULE_ROWS || !files_make_room(files))
            return false;
    return true;
}

static bool store_rows(struct files *files, const struct file *file, const unwind_rows *rows,
                       struct range *stored)
{
    if (vector_last(rows)->address - file->rows_base > UINT32_MAX || !take_rows(files, rows->count, stored)) {
        log_debug("no room for %zu unwind rules of %s", rows->count, binary_path(file->binary));
        return false;
    }
    uint32_t index = stored->first;
    vector_for_each(row, rows)
        unwind_tables_set_row(files->kernel->unwind, index++, (uint32_t)(row->address - file->rows_base),
                              row->rule);
    return true;
}

static void install_rows(struct files *files, struct file *file, const unwind_rows *rows)
{
    if (!rows->count) {
        file->unwinding = MAPPING_OPAQUE;
        return;
    }
    file->rows_base = rows->items[0].address;
    if (store_rows(files, file, rows, &file->rows))
        file->unwinding = MAPPING_ROWS;
}

static void install_directory(struct files *files, struct file *file)
{
    uint64_t start, end;
    if (!unwind_rules_code_range(file->binary, &start, &end))
        return;
    file->rows_base = start - start % BLOCK_BYTES; /* so that no small page lies in two blocks */
    if (end - file->rows_base > UINT32_MAX ||
        !take_rows(files, howmany(end - file->rows_base, BLOCK_BYTES), &file->rows))
        return;
    for (uint32_t i = 0; i < file->rows.count; i++)
        unwind_tables_set_block(files->kernel->unwind, file->rows.first + i, (struct range){0});
    file->unwinding = MAPPING_BLOCKS;
}

/* The rows of the block that holds the address, converted now if need be. None if there is no room. */
static struct range block_at(struct files *files, struct file *file, uint64_t address)
{
    uint64_t block = (address - file->rows_base) / BLOCK_BYTES, start = file->rows_base + block * BLOCK_BYTES;
    if (block >= file->rows.count)
        return (struct range){0};
    struct range stored = unwind_tables_block(files->kernel->unwind, file->rows.first + (uint32_t)block);
    if (stored.count || file->lacks_room)
        return stored;
    unwind_rows rows = {0};
    unwind_rules_convert_part(file->binary, start, start + BLOCK_BYTES, &rows);
    file->lacks_room = !store_rows(files, file, &rows, &stored);
    vector_free(&rows);
    unwind_tables_set_block(files->kernel->unwind, file->rows.first + (uint32_t)block, stored);
    return stored;
}

void unwind_rows_need(struct files *files, struct file *file, uint64_t address)
{
    if (file->unwinding == MAPPING_BLOCKS)
        block_at(files, file, address);
}

void unwind_rows_need_resident(struct files *files, struct file *file, pid_t tid, uint64_t start,
                               uint64_t end, uint64_t bias)
{
    page_list pages = {0};
    if (file->unwinding == MAPPING_BLOCKS)
        pagemap_list_present(tid, start, end, &pages);
    uint64_t page_size = (uint64_t)getpagesize();
    /* An eighth of the rows is kept for other code and later files. */
    for (size_t i = 0; i < pages.count && pages.count * page_size <= MOST_RESIDENT_BYTES &&
                       unwind_tables_rows_taken(files->kernel->unwind) < MAX_RULE_ROWS - MAX_RULE_ROWS / 8;
         i++)
        for (uint64_t offset = 0; offset < page_size; offset += BLOCK_BYTES)
            block_at(files, file, pages.items[i] + offset - bias);
    vector_free(&pages);
}

bool unwind_rows_find_rule(struct files *files, struct file *file, uint64_t address, struct unwind_rule *rule)
{
    struct range rows = file->unwinding == MAPPING_BLOCKS ? block_at(files, file, address) : file->rows;
    *rule = rows.count ? unwind_tables_find_rule(files->kernel->unwind, rows, address - file->rows_base)
                       : (struct unwind_rule){.kind = UNWIND_NONE};
    return rows.count || file->unwinding == MAPPING_OPAQUE;
}

struct conversion {
    struct job job;
    struct files *files;
    struct file *file;
    struct binary *binary;
    bool is_in_blocks;
    unwind_rows rows;
    int result;
};

static void run_conversion(struct job *job)
{
    struct conversion *conversion = CONTAINER_OF(job, struct conversion, job);
    if (conversion->is_in_blocks)
        unwind_rules_prepare(conversion->binary);
    else
        conversion->result = unwind_rules_convert(conversion->binary, &conversion->rows);
}

static void finish_conversion(struct job *job)
{
    struct conversion *conversion = CONTAINER_OF(job, struct conversion, job);
    /* There is nowhere to put them if the programs failed to load. */
    bool has_tables = conversion->files->kernel->unwind;
    if (has_tables && conversion->is_in_blocks) {
        unwind_rules_adopt(conversion->file->binary, TAKE(conversion->binary));
        install_directory(conversion->files, conversion->file);
    } else if (has_tables && conversion->result == 0) {
        install_rows(conversion->files, conversion->file, &conversion->rows);
    }
    conversion->files->has_new_rows = true;
    conversion->files->conversions--;
    vector_free(&conversion->rows);
    binary_close(conversion->binary);
    file_release(conversion->file);
    free(conversion);
}

/*
 * A file that is converted whole needs no copies of stacks, so that is worth up to half a second. But a
 * program with a very large file, such as PyTorch, has dozens of large ones too, which together would fill
 * the rows.
 */
static bool is_for_blocks(struct files *files, const struct file *file)
{
    size_t size = unwind_rules_source_size(file->binary);
    files->has_seen_very_large |= size > VERY_LARGE_BYTES;
    return files->has_seen_very_large && size > LARGE_BYTES;
}

void unwind_rows_convert(struct files *files, struct file *file, bool can_wait)
{
    if (file->is_converted_or_queued)
        return;
    file->is_converted_or_queued = true;
    /* A handle of its own, so that what libdw caches for it is freed afterwards. */
    struct binary *binary = binary_reopen(file->binary);
    if (!binary)
        return;
    files->conversions++;
    struct conversion *conversion = NEW(struct conversion);
    *conversion = (struct conversion){
        {run_conversion, finish_conversion}, files, file_retain(file), binary, is_for_blocks(files, file)};
    if (can_wait) {
        run_conversion(&conversion->job);
        finish_conversion(&conversion->job);
    } else {
        worker_submit(files->converter, &conversion->job);
    }
}

static int compare_costs(const void *left, const void *right)
{
    return COMPARE(unwind_rules_source_size((*(struct file *const *)right)->binary),
                   unwind_rules_source_size((*(struct file *const *)left)->binary));
}

void unwind_rows_convert_ahead(struct files *files, file_list *list)
{
    vector_sort(list, compare_costs);
    vector_for_each(file, list)
        if (files->conversions < MAX_CONVERSIONS_AHEAD)
            unwind_rows_convert(files, *file, false);
}

void unwind_rows_await(struct files *files)
{
    /* One at a time, since each holds much memory until it is taken in. */
    while (files->conversions)
        worker_wait(files->converter, files->conversions - 1);
}

bool unwind_rows_collect(struct files *files)
{
    worker_collect(files->converter);
    bool has_new_rows = files->has_new_rows;
    files->has_new_rows = false;
    return has_new_rows;
}

struct code_mapping unwind_rows_mapping(const struct file *file, uint64_t start, uint64_t end, uint64_t bias)
{
    return (struct code_mapping){start, end, bias + file->rows_base, file->rows.first,
                                 file->rows.count << MAPPING_KIND_BITS | file->unwinding};
}
