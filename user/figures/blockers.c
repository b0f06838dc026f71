#include "figures/blockers.h"

#include "base/table.h"
#include "figures/stack_text.h"

static int by_time(const void *left, const void *right)
{
    const struct blocker *a = &((const struct blocker_row *)left)->sum,
                         *b = &((const struct blocker_row *)right)->sum;
    return COMPARE(b->time, a->time) ?: COMPARE(a->stack, b->stack) ?: COMPARE(a->tid, b->tid);
}

static uint64_t key_of(const struct catalog *catalog, const struct blocker *blocker)
{
    struct frame_cursor frame = {0};
    uint64_t key = hash_mix((uint64_t)blocker->task << 32 | blocker->reason) + !blocker->tid;
    if (!stack_best_frame(catalog, blocker->stack, &frame))
        return key;
    key = hash_mix(key ^ hash_bytes(frame.function, strlen(frame.function)));
    key = hash_mix(key ^ hash_bytes(frame.file, strlen(frame.file)));
    return blocker->task && blocker->reason != BLOCKER_ON_CPU ? key + frame.line : key;
}

blocker_row_list blocker_rows(const struct results *results, const blocker_list *blockers)
{
    blocker_row_list parts = {0}, rows = {0};
    vector_for_each(blocker, blockers)
        vector_push(&parts, (struct blocker_row){*blocker});
    vector_sort(&parts, by_time);
    AUTO(table_free) struct table places = TABLE_OF(size_t);
    AUTO(table_free) struct table threads = TABLE_OF(char);
    vector_for_each(part, &parts) {
        uint64_t key = key_of(results->catalog, &part->sum);
        bool is_new_row, is_new_thread;
        size_t *place = table_insert(&places, key, &is_new_row);
        table_insert(&threads, hash_mix(key) + part->sum.tid, &is_new_thread);
        if (is_new_row)
            *place = rows.count;
        if (*place >= rows.count) {
            vector_push(&rows, *part);
            continue;
        }
        struct blocker_row *row = &rows.items[*place];
        row->sum.count += part->sum.count;
        row->sum.time += part->sum.time;
        row->sum.longest = MAX(row->sum.longest, part->sum.longest);
        row->other_threads += is_new_thread;
    }
    vector_free(&parts);
    vector_sort(&rows, by_time);
    return rows;
}
