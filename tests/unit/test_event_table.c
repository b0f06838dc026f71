/* What must hold for every entry in the table of events, and the lines that its conditions give. */
#include "export/event_lines.h"
#include "memory_trace.h"
#include "trace/format.h"
#include "track/track.h"
#include "unit.h"

TEST(names_keys_and_columns_are_distinct_and_every_value_has_a_name)
{
    for (unsigned type = 0; type < EVENT_TYPE_LIMIT; type++) {
        const struct event_description *description = &event_descriptions[type];
        for (unsigned other = 0; description->name && other < type; other++)
            if (event_type_is_known(other))
                assert_string_not_equal(description->name, event_descriptions[other].name);
        for (unsigned i = 0; i < description->field_count; i++) {
            const struct event_field *field = &description->fields[i];
            assert_true(field->column < TRACE_MAX_FIELDS);
            assert_true(!field->column || field->size == 1 || field->size == 4 || field->size == 8);
            for (const struct event_field *other = description->fields; other < field; other++) {
                assert_true(!field->column || field->column != other->column);
                assert_true(!field->key || !other->key || strcmp(field->key, other->key) != 0);
            }
            for (unsigned value = 0; field->kind == FIELD_ENUM && value <= field->largest; value++)
                assert_non_null(field->value_names[value]);
        }
    }
}

/* The largest that the field can hold, in a catalog with one string and one stack. */
static uint64_t largest_value(const struct event_field *field)
{
    if (field->kind == FIELD_ENUM || field->kind == FIELD_FLAG)
        return field->largest;
    return field->kind == FIELD_STRING || field->kind == FIELD_STACK ? 1
                                                                     : UINT64_MAX >> (64 - 8 * field->size);
}

static void check_round_trip(const struct catalog *catalog, enum event_type type)
{
    const struct event_description *description = &event_descriptions[type];
    struct memory_reading reading = {0};
    struct event event = {.type = type, .memory = type == EVENT_MEMORY ? &reading : NULL};
    for (unsigned i = 0; i < description->field_count; i++)
        if (description->fields[i].size)
            event_field_store(&description->fields[i], (void *)event_fields_base(&event),
                              largest_value(&description->fields[i]));
    AUTO(memory_trace_free) struct memory_trace trace = memory_trace_start(&(struct trace_info){0}, catalog);
    assert_int_equal(consumer_consume(trace.consumer, &event, 1), 0);
    assert_int_equal(trace_writer_finish(trace.writer), 0);

    GUARD(trace_reader_destroy) struct trace_reader *reader = trace_reader_open_fd(trace.fd, "t");
    AUTO(collector_free) struct collector read;
    collector_init(&read);
    assert_int_equal(trace_reader_replay(reader, &read.consumer), 0);
    assert_int_equal(read.events.items[0].type, type);
    for (unsigned i = 0; i < description->field_count; i++)
        if (description->fields[i].size)
            assert_int_equal(event_field_load(&description->fields[i], event_fields_base(read.events.items)),
                             largest_value(&description->fields[i]));
}

TEST(every_field_of_every_type_comes_back_from_a_trace)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    catalog_add_string(catalog, "text");
    catalog_add_stack(catalog, (struct stack){.truncated = true});
    for (unsigned type = 0; type < EVENT_TYPE_LIMIT; type++)
        if (event_type_is_known(type))
            check_round_trip(catalog, type);
}

/* `expected` is the event's line of NDJSON, from its name on. */
static void assert_line(struct event event, const char *expected)
{
    AUTO_FREE char *text = NULL;
    size_t size;
    GUARD(fclose) FILE *out = open_memstream(&text, &size);
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(event_lines_destroy)
    struct event_lines *lines = event_lines_create(out, (struct event_lines_options){.json = true});
    GUARD(track_destroy) struct track *track = track_create(NULL);
    track_add_observer(track, event_lines_observer(lines));
    struct trace_info info = {0};
    const struct event start = {.pid = 1, .type = EVENT_PROCESS_START};
    event.pid = 1;
    assert_int_equal(consumer_start(track_consumer(track), &info, catalog), 0);
    assert_int_equal(consumer_consume(track_consumer(track), (struct event[]){start, event}, 2), 0);
    assert_int_equal(event_lines_flush(lines), 0);
    text[size - 1] = '\0';
    assert_string_equal(strstr(strrchr(text, '\n'), "\"event\":") + strlen("\"event\":"), expected);
}

TEST(a_field_is_null_where_it_does_not_apply)
{
    assert_line((struct event){.type = EVENT_PROCESS_EXIT, .process.status = 3 << 8},
                "\"process_exit\",\"pid\":1,\"status\":3,\"signal\":null,\"oom_killed\":false}");
    assert_line((struct event){.type = EVENT_PROCESS_EXIT, .process.status = 9},
                "\"process_exit\",\"pid\":1,\"status\":null,\"signal\":9,\"oom_killed\":false}");
    assert_line((struct event){.type = EVENT_HEAP_MODE, .heap_mode = {0, HEAP_EXACT, true}},
                "\"heap_mode\",\"pid\":1,\"mode\":\"exact\",\"interval\":null,\"over_budget\":true,\"in_"
                "process\":false}");
}

TEST(a_memory_line_has_its_own_order_and_keys)
{
    const struct memory_reading reading = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12};
    assert_line(
        (struct event){.type = EVENT_MEMORY, .memory = &reading},
        "\"memory\",\"pid\":1,\"resident\":3,\"high_water_mark\":4,\"size\":2,\"peak\":1,\"shared\":5,"
        "\"text\":6,\"library\":7,\"heap\":8,\"locked\":9,\"stack_size\":10,\"pagesize\":11,\"pte\":12}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_keys_and_columns_are_distinct_and_every_value_has_a_name),
        cmocka_unit_test(every_field_of_every_type_comes_back_from_a_trace),
        cmocka_unit_test(a_field_is_null_where_it_does_not_apply),
        cmocka_unit_test(a_memory_line_has_its_own_order_and_keys),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
