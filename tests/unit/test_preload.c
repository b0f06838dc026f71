#include "unit.h"

#include <math.h>
#include <unistd.h>

#include "inprocess/poisson.h"

/* resizes.h sleeps while it waits for another thread. Here, that thread's work replaces the sleep. */
static void on_sleep(void);
#define syscall(...) ((void)step, on_sleep())
#include "inprocess/resizes.h"
/* The library is not part of the archive that tests link, since it would replace their malloc. */
#include "inprocess/samples.c" /* NOLINT(bugprone-suspicious-include) */

struct samples samples;

TEST(the_series_agree_with_libm)
{
    for (int step = 0; step < 4000; step++) {
        double x = exp(step / 100.0 - 36);
        assert_true(fabs(poisson_log(x) - log(x)) < 1e-9);
        assert_true(fabs(poisson_chance(x) / -expm1(-x) - 1) < 1e-9);
    }
}

/* A million draws from a fixed seed; the tolerance is six standard deviations. */
TEST(a_block_is_sampled_as_often_as_its_weight_assumes)
{
    static const uint64_t sizes[] = {1, 16, 1000, 4096, 20000};
    const uint64_t interval = 4096, draws = 1000000;
    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++) {
        uint64_t random = i, hits = 0;
        for (uint64_t draw = 0; draw < draws; draw++)
            hits += sizes[i] > poisson_gap(&random, interval);
        double estimate = (double)(hits * poisson_weight(sizes[i], interval));
        assert_true(fabs(estimate / (double)(draws * sizes[i]) - 1) < 6 / sqrt((double)hits));
    }
}

static uintptr_t next_in_same_cell(uintptr_t block)
{
    uintptr_t next = block + 16;
    while (samples_cell(next) != samples_cell(block))
        next += 16;
    return next;
}

TEST(a_full_cell_is_marked_and_keeps_its_blocks)
{
    uintptr_t blocks[SAMPLES_SLOTS + 1] = {0x10000};
    for (int i = 0; i < SAMPLES_SLOTS; i++) {
        assert_true(samples_add(blocks[i]));
        blocks[i + 1] = next_in_same_cell(blocks[i]);
    }
    assert_false(samples_add(blocks[SAMPLES_SLOTS]));
    assert_null(samples_find(blocks[SAMPLES_SLOTS]));
    for (int i = 0; i < SAMPLES_SLOTS; i++) {
        assert_non_null(samples_find(blocks[i]));
        samples_remove(samples_find(blocks[i]));
        assert_null(samples_find(blocks[i]));
    }
    assert_int_equal(samples_mask(blocks[0]), SAMPLES_OVERFLOWED);
    samples_clear_overflow(blocks[0]);
    assert_int_equal(samples_mask(blocks[0]), 0);
}

static sample_slot *resized;
static int sleeps;

static void on_sleep(void)
{
    if (++sleeps == 3)
        samples_remove(resized);
}

TEST(an_address_is_not_sampled_again_until_its_resize_is_reported)
{
    const uintptr_t block = 0x20000;
    assert_true(samples_add(block));
    resized = samples_find(block);
    samples_hold(resized);
    assert_null(samples_find(block));
    wait_for_release(block);
    assert_true(samples_add(block));
    assert_int_equal(sleeps, 3);
    assert_non_null(samples_find(block));
}

static void remove_sample(uintptr_t block, sample_slot *slot)
{
    assert_int_equal(*slot, block);
    samples_remove(slot);
}

TEST(a_visit_finds_the_samples_in_its_bytes_and_no_others)
{
    const uintptr_t start = 0x30010, size = 0x1000, last = start + size - 16;
    const uintptr_t inside[] = {start, start + 16, last};
    const uintptr_t outside[] = {start - 16, start + size, next_in_same_cell(start + 32)};
    for (int i = 0; i < 3; i++)
        assert_true(samples_add(inside[i]) && samples_add(outside[i]));
    samples_visit(start, size, remove_sample);
    for (int i = 0; i < 3; i++) {
        assert_null(samples_find(inside[i]));
        assert_non_null(samples_find(outside[i]));
    }
}

TEST(evenly_spaced_blocks_do_not_crowd_a_cell)
{
    static uint8_t counts[SAMPLES_CELLS];
    const uintptr_t headers[] = {0, 16, 64, 4096};
    for (uintptr_t size = 16; size <= 32 << 20; size *= 2) {
        for (size_t i = 0; i < sizeof(headers) / sizeof(*headers); i++) {
            memset(counts, 0, sizeof(counts));
            uintptr_t stride = size + headers[i];
            for (uintptr_t block = 0; block < 200000 && block * stride < 100ULL << 30; block++)
                assert_in_range(++counts[samples_cell(0x550000001010 + block * stride)], 1, SAMPLES_SLOTS);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_series_agree_with_libm),
        cmocka_unit_test(a_block_is_sampled_as_often_as_its_weight_assumes),
        cmocka_unit_test(a_full_cell_is_marked_and_keeps_its_blocks),
        cmocka_unit_test(a_visit_finds_the_samples_in_its_bytes_and_no_others),
        cmocka_unit_test(evenly_spaced_blocks_do_not_crowd_a_cell),
        cmocka_unit_test(an_address_is_not_sampled_again_until_its_resize_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
