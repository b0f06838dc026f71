/* The containers, units and text of user/base. */
#include "base/guard.h"
#include "base/interner.h"
#include "base/ranges.h"
#include "base/table.h"
#include "base/text.h"
#include "base/units.h"
#include "base/worker.h"

#include "unit.h"

/* Few keys, key 0 among them, so that entries collide and shift. */
TEST(table_agrees_with_an_array)
{
    enum {
        KEYS = 300
    };
    uint64_t model[KEYS] = {0};
    size_t count = 0;
    struct table table = TABLE_OF(uint64_t);
    for (uint64_t turn = 1; turn < 50000; turn++) {
        uint64_t key = hash_mix(turn) % KEYS;
        const uint64_t *found = table_find(&table, key);
        assert_int_equal(found ? *found : 0, model[key]);
        count -= model[key] != 0;
        if (hash_mix(~turn) % 2) {
            *(uint64_t *)table_insert(&table, key, NULL) = model[key] = turn;
            count++;
        } else {
            assert_int_equal(table_remove(&table, key), model[key] != 0);
            model[key] = 0;
        }
        assert_int_equal(table.count, count);
    }
    table_for_each(uint64_t, value, &table) {
        assert_int_equal(*value, model[table_key_of(value)]);
        count--;
    }
    assert_int_equal(count, 0);
    table_free(&table);
}

TEST(interner_numbers_distinct_strings_in_order)
{
    struct interner interner = {0};
    assert_int_equal(interner_add(&interner, "", 0), 0);
    assert_int_equal(interner_add(&interner, "a", 1), 1);
    assert_int_equal(interner_add(&interner, "a\0", 2), 2);
    assert_int_equal(interner_add(&interner, "a", 1), 1);
    interner_free(&interner);
}

TEST(ranges_fill_the_first_hole_that_fits)
{
    struct ranges ranges = {.capacity = 10};
    struct range first = {0}, second = {0}, third = {0}, other = {0};
    assert_true(ranges_take(&ranges, 3, &first) && ranges_take(&ranges, 4, &second) &&
                ranges_take(&ranges, 2, &third));
    assert_int_equal(third.first, 7);
    assert_false(ranges_take(&ranges, 2, &other));
    ranges_give_back(&ranges, &second);
    assert_false(ranges_take(&ranges, 5, &other));
    assert_true(ranges_take(&ranges, 4, &other));
    assert_int_equal(other.first, 3);
    ranges_free(&ranges);
}

TEST(sizes_are_read_as_people_type_them)
{
    static const char *const same[] = {"524288", "512k", "512K", "512KiB", "512 kB", " 0.5M "};
    static const char *const wrong[] = {"", "k", "-1", "1e3", "0x10", "nan", "1.2.3", "12q", "9999999999t"};
    uint64_t bytes;
    for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
        assert_int_equal(parse_size(same[i], &bytes), 0);
        assert_int_equal(bytes, 512 << 10);
    }
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_int_equal(parse_size(wrong[i], &bytes), -EINVAL);
}

TEST(a_bare_duration_is_in_seconds)
{
    static const char *const same[] = {"90", "90s", "1.5m", "90000ms"};
    for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
        uint64_t nanoseconds;
        assert_int_equal(parse_duration(same[i], &nanoseconds), 0);
        assert_int_equal(nanoseconds, 90000000000);
    }
}

TEST(quantities_change_unit_before_they_round_up)
{
    assert_string_equal(format_size(1023).text, "1023 B");
    assert_string_equal(format_size(1048575).text, "1.0 MiB");
    assert_string_equal(format_duration(999999).text, "1.0 ms");
    assert_string_equal(format_count(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

TEST(controls_and_invalid_bytes_are_escaped)
{
    const char *hostile = "é\033[2J\xc2\x9b\xff\xc0\x80\xe2\x82";
    AUTO_FREE char *printable = text_printable(hostile);
    assert_string_equal(printable, "é\\x1b[2J\\xc2\\x9b\\xff\\xc0\\x80\\xe2\\x82");
    AUTO_FREE char *valid = text_valid_utf8(hostile);
    assert_string_equal(valid, "é\033[2J\xc2\x9b\\xff\\xc0\\x80\\xe2\\x82");
}

TEST(the_nearest_name_comes_first)
{
    static const char *const names[] = {"record", "export", "report", "doctor"};
    struct nearest nearest = {.wanted = "reprot"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        nearest_offer(&nearest, names[i]);
    assert_string_equal(nearest.names[0], "report");
    nearest = (struct nearest){.wanted = "zzzzzz"};
    nearest_offer(&nearest, "report");
    assert_int_equal(nearest.count, 0);
}

struct squaring {
    struct job job;
    int value, *sum;
};

static void square(struct job *job)
{
    struct squaring *squaring = CONTAINER_OF(job, struct squaring, job);
    squaring->value *= squaring->value;
}

static void add_up(struct job *job)
{
    struct squaring *squaring = CONTAINER_OF(job, struct squaring, job);
    *squaring->sum += squaring->value;
    free(squaring);
}

TEST(a_worker_finishes_every_job_once)
{
    int sum = 0;
    struct worker *worker = worker_create("test", 4);
    for (int value = 1; value <= 100; value++) {
        struct squaring *squaring = NEW(struct squaring);
        *squaring = (struct squaring){{square, add_up}, value, &sum};
        worker_submit(worker, &squaring->job);
    }
    worker_destroy(worker);
    assert_int_equal(sum, 100 * 101 * 201 / 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(table_agrees_with_an_array),
        cmocka_unit_test(interner_numbers_distinct_strings_in_order),
        cmocka_unit_test(ranges_fill_the_first_hole_that_fits),
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(a_bare_duration_is_in_seconds),
        cmocka_unit_test(quantities_change_unit_before_they_round_up),
        cmocka_unit_test(controls_and_invalid_bytes_are_escaped),
        cmocka_unit_test(the_nearest_name_comes_first),
        cmocka_unit_test(a_worker_finishes_every_job_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
