#include "binary/unwind_rules.h"
#include "elf_fixture.h"
#include "unit.h"

static struct unwind_rule rule_at(const unwind_rows *rows, uint64_t address)
{
    struct unwind_rule rule = {0};
    vector_for_each(row, rows)
        if (row->address <= address)
            rule = row->rule;
    return rule;
}

static void check_fixture(const char *name)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open(name);
    expectations list = elf_fixture_expectations(binary);
    unwind_rows rows = {0};
    assert_int_equal(unwind_rules_convert(binary, &rows), 0);
    vector_for_each(expected, &list) {
        struct unwind_rule rule = rule_at(&rows, expected->address);
        int32_t found[] = {rule.kind, rule.cfa_offset, rule.flags, rule.saved_offset};
        if (expected->kind == EXPECT_RULE && memcmp(found, expected->values, sizeof(found)) != 0)
            fail_msg("%s at %#lx: found %d %d %d %d", name, expected->address, found[0], found[1], found[2],
                     found[3]);
    }
    assert_int_equal(vector_last(&rows)->rule.kind, UNWIND_NONE);
    vector_free(&rows);
    vector_free(&list);
}

TEST(converts_x86_rules)
{
    check_fixture("x86");
    check_fixture("x86-stripped");
}

TEST(converts_arm64_rules)
{
    check_fixture("arm64");
    check_fixture("arm64-stripped");
}

TEST(describes_a_plt_that_the_linker_did_not)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("x86");
    uint64_t jump = binary_find_symbol(binary, "leaves_file")->address;
    int32_t distance;
    assert_int_equal(binary_read(binary, jump + 1, &distance, sizeof(distance)), sizeof(distance));
    unwind_rows rows = {0};
    assert_int_equal(unwind_rules_convert(binary, &rows), 0);
    struct unwind_rule rule = rule_at(&rows, jump + 5 + (uint64_t)distance);
    assert_int_equal(rule.kind, UNWIND_PLT);
    assert_int_equal(rule.cfa_offset, 6 + 5); /* a jump through the slot, then a push */
    vector_free(&rows);
}

TEST(uses_debug_frame)
{
    GUARD(binary_close) struct binary *binary = elf_fixture_open("inlines-clang");
    unwind_rows rows = {0};
    assert_int_equal(unwind_rules_convert(binary, &rows), 0);
    assert_int_equal(rule_at(&rows, binary_find_symbol(binary, "_ZN4shop8checkoutEi")->address).kind,
                     UNWIND_FROM_SP);
    assert_true(unwind_rules_source_size(binary) > 0);
    vector_free(&rows);
}

static void check_parts(struct binary *binary, uint64_t part_size)
{
    unwind_rows whole = {0}, part = {0};
    uint64_t start, end;
    assert_int_equal(unwind_rules_convert(binary, &whole), 0);
    assert_true(unwind_rules_code_range(binary, &start, &end));
    for (; start < end; start += part_size) {
        unwind_rules_convert_part(binary, start, start + part_size, &part);
        assert_int_equal(part.items[0].address, start);
        for (uint64_t address = start; address < start + part_size; address++) {
            struct unwind_rule expected = rule_at(&whole, address), found = rule_at(&part, address);
            assert_memory_equal(&found, &expected, sizeof(found));
        }
    }
    vector_free(&whole);
    vector_free(&part);
}

TEST(parts_have_the_rules_of_the_whole_wherever_they_are_cut)
{
    static const char *const names[] = {"x86", "x86-stripped", "arm64", "inlines-clang", "inlines-gcc"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        GUARD(binary_close) struct binary *binary = elf_fixture_open(names[i]);
        struct binary *prepared = binary_reopen(binary);
        unwind_rules_prepare(prepared);
        unwind_rules_adopt(binary, prepared);
        check_parts(binary, 3);
        check_parts(binary, 64);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(converts_x86_rules),
        cmocka_unit_test(converts_arm64_rules),
        cmocka_unit_test(describes_a_plt_that_the_linker_did_not),
        cmocka_unit_test(uses_debug_frame),
        cmocka_unit_test(parts_have_the_rules_of_the_whole_wherever_they_are_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
