#include "binary/placement.h"
#include "elf_fixture.h"
#include "unit.h"

#define CHECK(condition)                                                                                     \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            fail_msg("%s in %s: not %s", function->name, binary_path(binary), #condition);                   \
    } while (0)

static void check_entry(struct binary *binary, const struct symbol *function,
                        const struct expectation *expected)
{
    struct entry_placement entry;
    int result = placement_find_entry(binary, function, 1, &entry);
    CHECK((result < 0) == (expected->kind == EXPECT_ENTRY_REFUSED));
    if (result < 0)
        return;
    CHECK(entry.address == expected->address);
    CHECK(entry.is_emulated == (expected->kind == EXPECT_ENTRY_EMULATED));
    CHECK(entry.may_repeat == (expected->kind == EXPECT_ENTRY_REPEATING));
    CHECK(entry.arguments[0].source == OPERAND_REGISTER && entry.arguments[0].base == expected->values[0]);
}

static bool has_exit(const exit_placements *exits, const struct expectation *expected)
{
    vector_for_each(way_out, exits)
        if (way_out->address == expected->address)
            return way_out->is_tail_jump == (expected->kind == EXPECT_TAIL_JUMP);
    return false;
}

static void check_exits(struct binary *binary, const struct symbol *function, const expectations *list)
{
    exit_placements exits = {0};
    bool is_refused = placement_find_exits(binary, function, &exits) < 0, expects_refusal = false;
    uint64_t target = 0, expected_target = 0;
    size_t expected_count = 0;
    vector_for_each(expected, list) {
        if (expected->function != function->address)
            continue;
        expects_refusal |= expected->kind == EXPECT_EXITS_REFUSED;
        if (expected->kind == EXPECT_THUNK_TO)
            expected_target = expected->address;
        if (expected->kind == EXPECT_RETURN || expected->kind == EXPECT_TAIL_JUMP) {
            CHECK(has_exit(&exits, expected));
            expected_count++;
        }
    }
    CHECK(is_refused == expects_refusal);
    CHECK(exits.count == expected_count);
    CHECK(placement_is_thunk(binary, function, &target) == (expected_target != 0) &&
          target == expected_target);
    vector_free(&exits);
}

static void check_fixture(const char *name)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open(name);
    expectations list = elf_fixture_expectations(binary);
    vector_for_each(expected, &list) {
        if (expected->kind > EXPECT_ENTRY_REFUSED)
            continue;
        const struct symbol *function = binary_function_at(binary, expected->function);
        assert_non_null(function);
        check_entry(binary, function, expected);
        check_exits(binary, function, &list);
    }
    vector_free(&list);
}

TEST(places_probes_on_x86)
{
    check_fixture("x86");
    check_fixture("x86-stripped");
}

TEST(places_probes_on_arm64)
{
    check_fixture("arm64");
    check_fixture("arm64-stripped");
}

TEST(goes_further_when_a_lost_argument_is_not_wanted)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    const struct symbol *function = binary_find_symbol(binary, "loses_argument");
    struct entry_placement entry;
    assert_int_equal(placement_find_entry(binary, function, 1U << 1 | 1U << 7, &entry), 0);
    assert_int_equal(entry.address, function->address + 5);
    assert_int_equal(entry.arguments[0].source, OPERAND_NONE);
    assert_int_equal(entry.arguments[1].base, 4);
    /* The eighth argument is above the return address and the seventh. */
    struct operand on_stack = {.source = OPERAND_REGISTER, .base = 7, .load_count = 1, .load_offsets = {16}};
    assert_memory_equal(&entry.arguments[7], &on_stack, sizeof(on_stack));
}

TEST(never_places_a_probe_on_data)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    const struct symbol *data = binary_find_symbol(binary, "counter");
    struct entry_placement entry;
    exit_placements exits = {0};
    assert_true(placement_find_entry(binary, data, 0, &entry) < 0);
    assert_true(placement_find_exits(binary, data, &exits) < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(places_probes_on_x86),
        cmocka_unit_test(places_probes_on_arm64),
        cmocka_unit_test(goes_further_when_a_lost_argument_is_not_wanted),
        cmocka_unit_test(never_places_a_probe_on_data),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
