/* Plans for real files: this program, and the system's C library and allocators. */
#include <fcntl.h>
#include <glob.h>

#include "inprocess/markers/heapstep.h"
#include "probes/request.h"

#include "unit.h"

int planned_function(int value);
__attribute__((noinline, no_sanitize("address", "undefined"))) int planned_function(int value)
{
    HEAPSTEP_STEP_BEGIN_ID("kind", "id");
    HEAPSTEP_PLAN("plan", "bucket", value);
    HEAPSTEP_STEP_END();
    return value + 1;
}

static struct binary *open_file(const char *pattern)
{
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    AUTO_CLOSE int fd = open(found.gl_pathv[0], O_RDONLY | O_CLOEXEC);
    struct binary *binary = binary_open(fd, found.gl_pathv[0], -1);
    globfree(&found);
    assert_non_null(binary);
    return binary;
}

static struct probe_plan plan_of(const char *pattern, const struct probe_request *request)
{
    GUARD(probe_request_destroy) struct probe_request *empty = probe_request_create();
    GUARD(binary_close) struct binary *binary = open_file(pattern);
    struct probe_plan plan;
    probe_plan_init(&plan, request ? request : empty, binary);
    return plan;
}

static const struct probe *find(const struct probe_plan *plan, enum probe_action action, const char *name)
{
    vector_for_each(probe, &plan->probes) {
        if (probe->site.action == action && (!name || strcmp(probe->name, name) == 0))
            return probe;
    }
    return NULL;
}

static const struct probe *find_role(const struct probe_plan *plan, enum probe_role role)
{
    vector_for_each(probe, &plan->probes) {
        if (probe->role == role)
            return probe;
    }
    fail_msg("no probe has role %d", role);
    return NULL;
}

static void assert_sound_allocator(const char *pattern, const char *name, bool has_own_new)
{
    AUTO(probe_plan_deinit) struct probe_plan plan = plan_of(pattern, NULL);
    assert_string_equal(plan.warnings.count ? plan.warnings.items[0].text : "", "");
    assert_string_equal(plan.allocator, name);
    assert_non_null(find(&plan, ACTION_ALLOC, NULL));
    assert_non_null(find(&plan, ACTION_FREE, NULL));
    assert_int_equal(find(&plan, ACTION_ALLOC_RETURN, NULL) != NULL, has_own_new);

    /* operator new(size_t) can throw, so it must have no return probe under any of its names. */
    GUARD(binary_close) struct binary *binary = open_file(pattern);
    const struct symbol *throwing = binary_find_symbol(binary, "_Znwm");
    uint64_t start = 0;
    assert_true(!has_own_new || binary_file_offset(binary, throwing->address, &start));
    vector_for_each(probe, &plan.probes) {
        if (has_own_new && probe->file_offset - start < throwing->size)
            assert_false(probe->site.flags & SITE_RETURN_PROBE);
        for (const struct probe *other = plan.probes.items; other < probe; other++)
            assert_false(probe->site.group == GROUP_HEAP && other->file_offset == probe->file_offset);
    }
}

TEST(allocators_are_told_apart_and_probed_once)
{
    assert_sound_allocator("/lib/*-linux-gnu/libc.so.6", "glibc", false);
    assert_sound_allocator("/lib/ld-musl-*.so.1", "musl", false);
    assert_sound_allocator("/usr/lib/*-linux-gnu/libjemalloc.so", "jemalloc", true);
    assert_sound_allocator("/usr/lib/*-linux-gnu/libtcmalloc_minimal.so", "tcmalloc", true);
    assert_sound_allocator("/usr/lib/*-linux-gnu/libmimalloc.so", "mimalloc", true);
}

TEST(the_loader_and_the_cxx_library_have_hooks_but_no_allocator)
{
    AUTO(probe_plan_deinit) struct probe_plan loader = plan_of("/lib/*-linux-gnu/ld-linux*.so.*", NULL);
    assert_null(loader.allocator);
    assert_true(loader.probes.count);
    vector_for_each(probe, &loader.probes) {
        assert_int_equal(probe->site.action, ACTION_LOADER);
        assert_int_equal(probe->site.operands[0].base, REGISTER_IP);
    }

    AUTO(probe_plan_deinit) struct probe_plan cxx = plan_of("/usr/lib/*-linux-gnu/libstdc++.so.6", NULL);
    assert_null(cxx.allocator);
    assert_non_null(find(&cxx, ACTION_CATCH, "__cxa_begin_catch"));
}

TEST(a_custom_allocator_replaces_the_standard_one_unless_that_is_asked_for)
{
    GUARD(probe_request_destroy) struct probe_request *request = probe_request_create();
    assert_int_equal(probe_request_add_allocator(request, "malloc:planned_function"), 0);
    AUTO(probe_plan_deinit) struct probe_plan own = plan_of("/proc/self/exe", request);
    assert_false(find(&own, ACTION_ALLOC, "planned_function")->site.flags & SITE_RETURN_PROBE);
    assert_non_null(find(&own, ACTION_ALLOC_RETURN, "planned_function"));

    AUTO(probe_plan_deinit) struct probe_plan without = plan_of("/lib/*-linux-gnu/libc.so.6", request);
    assert_null(find(&without, ACTION_ALLOC, NULL));
    assert_non_null(find(&without, ACTION_MMAP, NULL));
    assert_int_equal(probe_request_add_allocator(request, "standard"), 0);
    AUTO(probe_plan_deinit) struct probe_plan with = plan_of("/lib/*-linux-gnu/libc.so.6", request);
    assert_non_null(find(&with, ACTION_ALLOC, "malloc"));
}

TEST(hits_are_labelled_from_their_operands)
{
    GUARD(probe_request_destroy) struct probe_request *request = probe_request_create();
    assert_int_equal(probe_request_add_step(request, "planned_fun*"), 0);
    assert_int_equal(probe_request_set_step_id(request, "(int32)arg0"), 0);
    AUTO(probe_plan_deinit) struct probe_plan plan = plan_of("/proc/self/exe", request);
    struct probe_labels labels;

    probe_label(find_role(&plan, ROLE_FUNCTION_BEGIN), &(struct probe_hit){.values = {0, -5}}, &labels);
    assert_string_equal(labels.name, "planned_function");
    assert_string_equal(labels.detail, "-5");
    assert_int_equal(find_role(&plan, ROLE_FUNCTION_END)->pair, find_role(&plan, ROLE_FUNCTION_BEGIN)->pair);

    probe_label(find_role(&plan, ROLE_MARKER_BEGIN), &(struct probe_hit){.texts = {NULL, "id"}}, &labels);
    assert_string_equal(labels.name, "(unnamed)");
    assert_string_equal(labels.detail, "id");

    probe_label(find_role(&plan, ROLE_PLAN), &(struct probe_hit){{1, 2, 4096}, {"plan", "bucket"}}, &labels);
    assert_string_equal(labels.detail, "bucket");
    assert_int_equal(labels.arena_bytes, 4096);
}

TEST(a_step_that_would_do_nothing_is_explained)
{
    static const char *const cases[][2] = {
        {"planned_functoin", "did you mean planned_function"},
        {"libstdc++:planned_function", "matches no function"},
        {"libz:deflate", "no file named libz"},
        {"usdt:heapstep:step_begin..step_edn", "did you mean step_end"},
        {"usdt:heapsetp:step_begin..step_end", "did you mean heapstep"},
        {"c:fopen", NULL},
        {"c:strlen", "IFUNC"},
        {"libstdc++:std::*", "at most 256"},
        {"std::locale::classic", NULL},
        {"classic", "did you mean std::locale::classic"},
    };
    struct binary *files[] = {open_file("/proc/self/exe"), open_file("/usr/lib/*-linux-gnu/libstdc++.so.6"),
                              open_file("/lib/*-linux-gnu/libc.so.6")};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        GUARD(probe_request_destroy) struct probe_request *request = probe_request_create();
        assert_int_equal(probe_request_add_step(request, cases[i][0]), 0);
        bool is_refused = probe_request_check(request, files, ARRAY_SIZE(files)) < 0;
        if (cases[i][1] ? !is_refused || !strstr(error_message(), cases[i][1]) : is_refused)
            fail_msg("%s gave: %s", cases[i][0], is_refused ? error_message() : "no error");
    }
    for (size_t i = 0; i < ARRAY_SIZE(files); i++)
        binary_close(files[i]);
}

TEST(a_symbol_s_suffixes_tell_what_it_is)
{
    static const struct {
        const char *name, *function;
        enum symbol_variant variant;
    } cases[] = {
        {"f", "f", VARIANT_WHOLE},
        {"f.__uniq.123.llvm.456", "f", VARIANT_WHOLE},
        {"f.constprop.0.isra.0", "f", VARIANT_CLONE},
        {"f.specialized.1", "f", VARIANT_CLONE},
        {"f.part.0.isra.0", "f", VARIANT_PART},
        {"_Z1fi.resume", "f", VARIANT_RESUMER},
        {"_Z1fi._omp_fn.0", "f", VARIANT_PIECE},
        {"main.work", "main.work", VARIANT_WHOLE},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        size_t length;
        AUTO_FREE char *function = symbol_variant_function(cases[i].name);
        assert_string_equal(function, cases[i].function);
        assert_int_equal(symbol_variant_of(cases[i].name, &length), cases[i].variant);
    }
}

TEST(debug_information_is_searched_for_a_word_that_every_match_has)
{
    static const struct {
        const char *glob, *word;
        bool is_whole_name;
    } cases[] = {
        {"handle", "handle", true},
        {"handle_*", "handle_", false},
        {"shop::Cart<int>::add<char>", "add", true},
        {"shop::Cart::operator<<", "Cart", true},
        {"_ZN4shop3addEi", "add", true},
        {"app::serve::{{closure}}", "serve", true},
        {"tail_[ct]*", "tail_", false},
        {"*", "", false},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct search_word word = pattern_search_word(cases[i].glob);
        assert_string_equal(word.text, cases[i].word);
        assert_int_equal(word.is_whole_name, cases[i].is_whole_name);
        free(word.text);
    }
}

__attribute__((always_inline)) static inline int planned_twice(int value)
{
    return planned_function(planned_function(value));
}

TEST(a_warning_names_its_kind_unless_an_argument_gives_the_kinds)
{
    assert_int_equal(planned_twice(1), 3);
    GUARD(probe_request_destroy) struct probe_request *request = probe_request_create();
    assert_int_equal(probe_request_add_step(request, "planned_*"), 0);
    AUTO(probe_plan_deinit) struct probe_plan plain = plan_of("/proc/self/exe", request);
    assert_int_equal(plain.warnings.count, 1);
    assert_string_equal(plain.warnings.items[0].kind, "planned_twice");
    assert_false(plain.warnings.items[0].is_wrong);

    assert_int_equal(probe_request_set_step_name(request, "arg0"), 0);
    AUTO(probe_plan_deinit) struct probe_plan named = plan_of("/proc/self/exe", request);
    assert_int_equal(named.warnings.count, 1);
    assert_null(named.warnings.items[0].kind);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allocators_are_told_apart_and_probed_once),
        cmocka_unit_test(the_loader_and_the_cxx_library_have_hooks_but_no_allocator),
        cmocka_unit_test(a_custom_allocator_replaces_the_standard_one_unless_that_is_asked_for),
        cmocka_unit_test(hits_are_labelled_from_their_operands),
        cmocka_unit_test(a_step_that_would_do_nothing_is_explained),
        cmocka_unit_test(a_symbol_s_suffixes_tell_what_it_is),
        cmocka_unit_test(debug_information_is_searched_for_a_word_that_every_match_has),
        cmocka_unit_test(a_warning_names_its_kind_unless_an_argument_gives_the_kinds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
