#include "track/blocks.h"

#include "base/guard.h"
#include "unit.h"

enum {
    BLOCK_COUNT = 1050 /* the buckets are doubled five times, and the last is left unfinished */
};

static uint64_t address_of(uint64_t number)
{
    return 0x10000 + number * 208;
}

static void assert_has_first(const struct blocks *blocks, uint64_t count)
{
    for (uint64_t number = 0; number < count; number++) {
        const struct block *block = blocks_find(blocks, address_of(number));
        assert_true(block && block->size == number);
    }
    assert_null(blocks_find(blocks, address_of(count)));
    uint64_t listed = 0, sum = 0;
    struct block_cursor cursor = {0};
    for (const struct block *block; (block = blocks_next(blocks, &cursor)); listed++)
        sum += block->size;
    assert_int_equal(listed, count);
    assert_int_equal(sum, count * (count - 1) / 2);
}

TEST(every_block_is_found_and_listed_once_at_each_moment_of_the_growth)
{
    AUTO(blocks_clear) struct blocks blocks = {0};
    for (uint64_t number = 0; number < BLOCK_COUNT; number++) {
        blocks_add(&blocks, address_of(number), number, number);
        assert_has_first(&blocks, number + 1);
    }
    assert_true(blocks.bucket_count <= blocks.mask);
    for (uint64_t number = BLOCK_COUNT, weight = 0; number--;) {
        assert_non_null(blocks_take(&blocks, address_of(number), &weight));
        assert_int_equal(weight, number);
        assert_has_first(&blocks, number);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_block_is_found_and_listed_once_at_each_moment_of_the_growth),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
