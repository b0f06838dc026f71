/* How code without names is labelled, summed and compared. */
#include "figures/changes.h"
#include "figures/stack_text.h"
#include "scenario.h"
#include "unit.h"

/* In libx.so. With a `start` of 0 its function is not known, as in a trace of the first release. */
static location_id nameless(struct scenario *s, const char *build, uint64_t address, uint64_t start)
{
    struct module library = {text_id(s, "/usr/lib/libx.so"), text_id(s, build)};
    location_id location = catalog_add_location(s->catalog, catalog_add_module(s->catalog, library), address);
    if (start)
        catalog_add_nameless(s->catalog, location, start);
    return location;
}

static location_id named(struct scenario *s, const char *frame)
{
    return catalog_stack(s->catalog, stack_of(s, frame)).locations[0];
}

#define STACK(s, ...)                                                                                        \
    catalog_add_stack((s)->catalog,                                                                          \
                      (struct stack){(location_id[]){__VA_ARGS__},                                           \
                                     sizeof((location_id[]){__VA_ARGS__}) / sizeof(location_id)})

TEST(a_label_leads_with_the_nameless_function_and_marks_what_it_leaves_out)
{
    SCENARIO(s);
    location_id inner = nameless(s, "a", 0x110, 0x100), outer = nameless(s, "a", 0x210, 0x200);
    location_id user = named(s, "load@/src/app.c:7"), runtime = named(s, "std::copy");
    const struct {
        stack_id stack;
        size_t width;
        const char *label;
    } cases[] = {
        {STACK(s, inner, user), 80, "libx.so+0x100  < load  app.c:7"},
        {STACK(s, runtime, inner, outer, user, named(s, "main")), 80,
         "libx.so+0x100  << load  app.c:7  < main"},
        {STACK(s, inner, outer, user), 10, "libx.so+0x100  << load  app.c:7"},
        {STACK(s, inner, outer, user), 0, "libx.so+0x100"},
        {STACK(s, inner, outer), 80, "libx.so+0x100  < libx.so+0x200"},
        {catalog_add_stack(s->catalog, (struct stack){(location_id[]){user, outer}, 2, true}), 80,
         "load  app.c:7  << (cut short)"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        AUTO_FREE char *label = stack_label(s->catalog, cases[i].stack, cases[i].width);
        assert_string_equal(label, cases[i].label);
    }
    AUTO_FREE char *sample = stack_cpu_label(s->catalog, cases[1].stack, 0);
    assert_string_equal(sample, "std::copy in libx.so+0x100  << load  app.c:7");
}

TEST(samples_are_summed_by_function_or_else_under_the_name_of_the_file)
{
    SCENARIO(s);
    const uint64_t places[][2] = {{0x101, 0x100}, {0x102, 0x100}, {0x103, 0x100}, {0x104, 0x100},
                                  {0x105, 0x100}, {0x201, 0x200}, {0x202, 0x200}, {0x301, 0},
                                  {0x302, 0},     {0x401, 0}};
    location_id entry = named(s, "entry");
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        location_id leaf = nameless(s, "a", places[i][0], places[i][1]);
        EMIT(s, SAMPLE, .sample = {STACK(s, leaf, entry)});
    }
    finish(s);
    AUTO_FREE char *text = view_text(s, "summary");
    assert_contains(text, "  50%  libx.so+0x100  < entry\n"
                          "  30%  [libx.so]  < entry\n"
                          "  20%  libx.so+0x200  < entry\n");
}

static void allocate_under(struct scenario *s, const char *build, uint64_t start, const char *caller,
                           uint64_t size)
{
    location_id locations[] = {nameless(s, build, start + 1, start), named(s, caller)};
    allocate(s, start, size, catalog_add_stack(s->catalog, (struct stack){locations, 2}));
}

static bool has_change(const site_changes *changes, double before, double after)
{
    vector_for_each(change, changes)
        if (change->figures[SITE_LIVE_BYTES][BEFORE] == before &&
            change->figures[SITE_LIVE_BYTES][AFTER] == after)
            return true;
    return false;
}

/* Two functions under `twice` stay in place. That under `once` moves, or else another takes over its work. */
static site_changes changes_after(struct scenario *old, struct scenario *new, const char *build)
{
    allocate_under(old, "a", 0x100, "twice", 1);
    allocate_under(old, "a", 0x200, "twice", 2);
    allocate_under(old, "a", 0x300, "once", 3);
    allocate_under(new, build, 0x100, "twice", 10);
    allocate_under(new, build, 0x200, "twice", 20);
    allocate_under(new, build, 0x400, "once", 30);
    return heap_site_changes((const struct results *[]){finish(old), finish(new)}, NULL);
}

TEST(in_one_build_sites_match_by_offset)
{
    SCENARIO(old);
    SCENARIO(new);
    site_changes changes = changes_after(old, new, "a");
    assert_int_equal(changes.count, 4);
    assert_true(has_change(&changes, 1, 10) && has_change(&changes, 2, 20));
    assert_true(has_change(&changes, 3, 0) && has_change(&changes, 0, 30));
    vector_free(&changes);
}

TEST(between_builds_sites_match_only_where_the_names_leave_no_choice)
{
    SCENARIO(old);
    SCENARIO(new);
    site_changes changes = changes_after(old, new, "b");
    assert_int_equal(changes.count, 5);
    assert_true(has_change(&changes, 3, 30) && has_change(&changes, 1, 0) && has_change(&changes, 0, 10));
    vector_free(&changes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_label_leads_with_the_nameless_function_and_marks_what_it_leaves_out),
        cmocka_unit_test(samples_are_summed_by_function_or_else_under_the_name_of_the_file),
        cmocka_unit_test(in_one_build_sites_match_by_offset),
        cmocka_unit_test(between_builds_sites_match_only_where_the_names_leave_no_choice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
