#include "unit.h"

#include <string.h>
#include <zlib.h>

#include "export/pprof_builder.h"
#include "pprof.pb-c.h"

static const struct pprof_type types[] = {{"objects", "count"}, {"space", "bytes"}};
static const struct pprof_header header = {.sample_types = types, .sample_type_count = 2};

static Pprof__Profile *read_back(struct pprof_builder *builder)
{
    AUTO_FREE uint8_t *bytes = NULL;
    size_t size;
    assert_int_equal(pprof_builder_finish(builder, &bytes, &size), 0);
    uint8_t plain[4096];
    z_stream stream = {
        .next_in = bytes, .avail_in = (uInt)size, .next_out = plain, .avail_out = sizeof(plain)};
    assert_int_equal(inflateInit2(&stream, MAX_WBITS + 16), Z_OK);
    assert_int_equal(inflate(&stream, Z_FINISH), Z_STREAM_END);
    inflateEnd(&stream);
    Pprof__Profile *profile = pprof__profile__unpack(NULL, stream.total_out, plain);
    assert_non_null(profile);
    return profile;
}

static const char *function_at(const Pprof__Profile *profile, size_t sample, size_t depth, size_t line)
{
    const Pprof__Location *location = profile->locations[profile->samples[sample]->location_ids[depth] - 1];
    return profile->strings[profile->functions[location->lines[line]->function_id - 1]->name];
}

TEST(sums_samples_of_equal_stack_and_labels)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(pprof_builder_destroy) struct pprof_builder *builder = pprof_builder_create(catalog, &header);
    struct pprof_label first = {"step", "a\033\xff"}, second = {"step", "b"};
    pprof_builder_add(builder, 0, (int64_t[]){1, 10}, &first, 1);
    pprof_builder_add(builder, 0, (int64_t[]){2, 20}, &second, 1);
    pprof_builder_add(builder, 0, (int64_t[]){4, 40}, &first, 1);
    pprof_builder_add(builder, 0, (int64_t[]){0, 0}, NULL, 0);
    Pprof__Profile *profile = read_back(builder);
    assert_string_equal(profile->strings[0], "");
    assert_int_equal(profile->n_samples, 2);
    assert_int_equal(profile->samples[0]->values[0], 5);
    assert_int_equal(profile->samples[0]->values[1], 50);
    assert_string_equal(profile->strings[profile->samples[0]->labels[0]->text], "a\\x1b\\xff");
    assert_string_equal(function_at(profile, 0, 0, 0), "[unknown]");
    pprof__profile__free_unpacked(profile, NULL);
}

static location_id locate(struct catalog *catalog, const char *path, uint64_t address)
{
    struct module module = {catalog_add_string(catalog, path), catalog_add_string(catalog, "c0ffee")};
    return catalog_add_location(catalog, catalog_add_module(catalog, module), address);
}

TEST(keeps_mappings_inlined_frames_and_late_names)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(pprof_builder_destroy) struct pprof_builder *builder = pprof_builder_create(catalog, &header);
    location_id locations[] = {locate(catalog, "/lib/libx.so.1", 0x10), locate(catalog, "/bin/app", 0x1234)};
    pprof_builder_add(builder, catalog_add_stack(catalog, (struct stack){locations, 2, true}),
                      (int64_t[]){1, 1}, NULL, 0);
    string_id file = catalog_add_string(catalog, "app.c");
    struct frame frames[] = {{catalog_add_string(catalog, "inner"), file, 3},
                             {catalog_add_string(catalog, "outer"), file, 9}};
    catalog_add_naming(catalog, (struct naming){locations[1], 2, frames});
    Pprof__Profile *profile = read_back(builder);
    assert_int_equal(profile->samples[0]->n_location_ids, 3);
    assert_string_equal(function_at(profile, 0, 0, 0), "libx.so.1+0x10");
    assert_string_equal(function_at(profile, 0, 1, 0), "inner");
    assert_string_equal(function_at(profile, 0, 1, 1), "outer");
    assert_string_equal(function_at(profile, 0, 2, 0), "[truncated]");
    assert_int_equal(profile->locations[1]->lines[1]->line, 9);
    assert_int_equal(profile->locations[1]->mapping_id, profile->mappings[0]->id);
    assert_string_equal(profile->strings[profile->mappings[0]->path], "/bin/app");
    assert_string_equal(profile->strings[profile->mappings[0]->build_id], "c0ffee");
    assert_true(profile->mappings[0]->memory_limit > 0x1234);
    pprof__profile__free_unpacked(profile, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_samples_of_equal_stack_and_labels),
        cmocka_unit_test(keeps_mappings_inlined_frames_and_late_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
