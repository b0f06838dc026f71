/* Forks and domains, against a model that gives each process a whole copy of its parent's table. */
#include "scenario.h"
#include "unit.h"

enum {
    PROCESSES = 8,
    ADDRESSES = 24,
    EVENTS = 4000
};

struct model {
    int blocks[PROCESSES][ADDRESSES]; /* a block's number, or 0 */
    uint32_t pids[PROCESSES], last_pid;
    uint64_t sizes[EVENTS + 1], held, peak, allocated;
    int copies[EVENTS + 1], block_count;
};

static void fork_process(struct scenario *s, uint32_t parent, uint32_t child)
{
    start_process(s, child, "child");
    EMIT(s, HEAP_MODE, .heap_mode = {.mode = HEAP_EXACT, .copied_from = parent});
}

static void drop(struct model *model, int *block)
{
    if (*block && !--model->copies[*block])
        model->held -= model->sizes[*block];
    *block = 0;
}

static void play(struct scenario *s, struct model *model, unsigned *seed)
{
    int process = rand_r(seed) % PROCESSES, other = rand_r(seed) % PROCESSES, action = rand_r(seed) % 100;
    int address = rand_r(seed) % ADDRESSES, *blocks = model->blocks[process];
    s->pid = s->tid = model->pids[process];
    if (!s->pid)
        return;
    if (action < 12 && !model->pids[other]) {
        for (int i = 0; i < ADDRESSES; i++)
            model->copies[model->blocks[other][i] = blocks[i]]++;
        fork_process(s, s->pid, model->pids[other] = ++model->last_pid);
    } else if (action > 93 && other != process && model->pids[other]) {
        for (int i = 0; i < ADDRESSES; i++)
            drop(model, &blocks[i]);
        scenario_emit(s, (struct event){.type = action == 99 ? EVENT_PROCESS_EXEC : EVENT_PROCESS_EXIT});
        model->pids[process] = action == 99 ? s->pid : 0;
    } else if (blocks[address]) {
        drop(model, &blocks[address]);
        release(s, (uint64_t)address * 16);
    } else {
        int block = blocks[address] = ++model->block_count;
        uint64_t size = model->sizes[block] = 1 + (uint64_t)(rand_r(seed) % 1000);
        model->copies[block] = 1;
        model->allocated += size;
        model->held += size;
        model->peak = MAX(model->peak, model->held);
        allocate(s, (uint64_t)address * 16, size, 0);
    }
}

static void assert_listed(const struct scenario *s, const struct model *model, int process)
{
    const struct tracked_process *tracked = track_find_process(s->track, model->pids[process]);
    uint64_t expected = 0, listed = 0;
    for (int i = 0; i < ADDRESSES; i++)
        expected += model->sizes[model->blocks[process][i]];
    struct block_fact block;
    for (struct block_cursor cursor = {0}; track_next_block(s->track, tracked, &cursor, &block);)
        listed += block.size;
    assert_int_equal(listed, expected);
    assert_int_equal(tracked->heap.live_bytes, expected);
}

TEST(a_block_counts_once_while_any_process_has_it)
{
    for (unsigned round = 1; round <= 20; round++) {
        unsigned seed = round;
        SCENARIO(s);
        AUTO_FREE struct model *model = NEW(struct model);
        model->pids[0] = model->last_pid = s->pid;
        for (int i = 0; i < EVENTS; i++) {
            play(s, model, &seed);
            assert_int_equal(track_heap_counts(s->track)->live_bytes, model->held);
            if (model->pids[i % PROCESSES])
                assert_listed(s, model, i % PROCESSES);
        }
        summary_refresh(s->summary);
        const struct heap_results *heap = &s->results->heap;
        assert_int_equal(heap->totals.live_bytes, model->held);
        assert_int_equal(heap->peak_bytes, model->peak);
        for (int process = 0; process < PROCESSES && round % 2; process++)
            if ((s->pid = s->tid = model->pids[process]))
                EMIT(s, PROCESS_EXIT);
        summary_refresh(s->summary);
        if (round % 2)
            assert_int_equal(heap->totals.live_bytes + heap->freed_bytes, model->allocated);
        assert_int_equal(heap->missed_frees, 0);
    }
}

TEST(the_owners_free_counts_and_a_childs_only_once_it_is_the_owner)
{
    SCENARIO(s);
    allocate(s, 0x100, 1, 0);
    allocate(s, 0x200, 20, 0);
    allocate(s, 0x300, 300, 0);
    fork_process(s, 10, 11);
    release(s, 0x100);
    s->pid = s->tid = 10;
    release(s, 0x200);
    EMIT(s, PROCESS_EXIT);
    s->pid = s->tid = 11;
    release(s, 0x300);
    EMIT(s, PROCESS_EXIT);
    assert_int_equal(finish(s)->heap.totals.live_bytes, 1);
    assert_reported(s, "/heap/frees", "2");
    assert_reported(s, "/heap/unknown_frees", "1");
}

TEST(a_selected_block_lives_on_in_a_child_that_is_not_selected)
{
    SCENARIO(s, .filter = &(struct filter){.pids = {(uint32_t[]){10}, 1}});
    allocate(s, 0x100, 100, 0);
    fork_process(s, 10, 11);
    s->pid = s->tid = 10;
    EMIT(s, PROCESS_EXIT);
    s->pid = s->tid = 11;
    release(s, 0x100);
    assert_int_equal(finish(s)->heap.totals.live_bytes, 0);
}

TEST(domains_share_addresses_and_each_lies_in_the_nearest)
{
    SCENARIO(s);
    allocate(s, 0x1000, 4096, 0);
    EMIT(s, DOMAIN_ALLOC, .heap = {0x1000, 512, 512, 0, text_id(s, "arena")});
    EMIT(s, DOMAIN_ALLOC, .heap = {0x1000, 8, 8, 0, text_id(s, "pool")});
    EMIT(s, DOMAIN_FREE, .heap = {0x1000, .domain = text_id(s, "pool")});
    finish(s);
    const char *expected[][2] = {{"/heap/peak_bytes", "4096"},     {"/threads/0/allocated_bytes", "4096"},
                                 {"/domains/0/live_bytes", "512"}, {"/domains/0/backed_by", "\"malloc\""},
                                 {"/domains/1/live_bytes", "0"},   {"/domains/1/backed_by", "\"arena\""},
                                 {"/quality/exact", "true"}};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        assert_reported(s, expected[i][0], expected[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_block_counts_once_while_any_process_has_it),
        cmocka_unit_test(the_owners_free_counts_and_a_childs_only_once_it_is_the_owner),
        cmocka_unit_test(a_selected_block_lives_on_in_a_child_that_is_not_selected),
        cmocka_unit_test(domains_share_addresses_and_each_lies_in_the_nearest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
