#include "unit.h"

#include <math.h>
#include <pthread.h>

#include "preload/poisson.h"
/* The library is not part of the archive that tests link, since it would replace their malloc. */
#include "preload/samples.c" /* NOLINT(bugprone-suspicious-include) */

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

static atomic_bool is_free_reported;

static void *finish_resize(void *slot)
{
    usleep(10000);
    is_free_reported = true;
    samples_remove(slot);
    return NULL;
}

TEST(an_address_is_not_sampled_again_until_its_resize_is_reported)
{
    const uintptr_t block = 0x20000;
    assert_true(samples_add(block));
    sample_slot *slot = samples_find(block);
    samples_hold(slot);
    assert_null(samples_find(block));
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, finish_resize, (void *)slot), 0);
    assert_true(samples_add(block));
    assert_true(is_free_reported);
    assert_non_null(samples_find(block));
    pthread_join(thread, NULL);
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
        cmocka_unit_test(evenly_spaced_blocks_do_not_crowd_a_cell),
        cmocka_unit_test(an_address_is_not_sampled_again_until_its_resize_is_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
