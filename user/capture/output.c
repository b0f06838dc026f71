#include "capture/output.h"

#include <stdarg.h>

#include "base/clock.h"
#include "base/text.h"

/* A fleet's worth of short processes must not fill the trace with one complaint each. */
enum {
    MAX_WARNINGS = 100
};

static int64_t time_namespace_offset(void)
{
    GUARD(fclose) FILE *offsets = fopen("/proc/self/timens_offsets", "re");
    char line[96], *rest = line + strlen("monotonic");
    if (!offsets || !fgets(line, sizeof(line), offsets) || !text_starts_with(line, "monotonic"))
        return 0;
    int64_t seconds = strtoll(rest, &rest, 10);
    return seconds * (int64_t)NS_PER_S + strtoll(rest, NULL, 10);
}

void output_init(struct output *output, struct catalog *catalog, struct consumer *consumer)
{
    output->consumer = consumer;
    output->catalog = catalog;
    output->clock_offset = time_namespace_offset();
    output->start = output->latest = output_now(output);
    output->warned = TABLE_OF(char);
}

void output_deinit(struct output *output)
{
    vector_free(&output->notes);
    table_free(&output->warned);
    free(output->error_message);
}

uint64_t output_now(const struct output *output)
{
    return clock_now_ns() - (uint64_t)output->clock_offset;
}

static void keep_result(struct output *output, int result)
{
    if (result >= 0)
        return;
    output->error = result;
    output->error_message = xstrdup(error_message());
}

void output_flush(struct output *output)
{
    if (!output->error)
        keep_result(output, consumer_consume(output->consumer, output->batch, output->batch_count));
    output->batch_count = 0;
}

int output_advance(struct output *output, uint64_t time)
{
    output_flush(output);
    output->latest = MAX(output->latest, time);
    if (!output->error)
        keep_result(output, consumer_advance(output->consumer, output->latest - output->start));
    return output->error ? fail(output->error, "%s", output->error_message) : 0;
}

void output_emit_memory(struct output *output, uint64_t time, uint32_t pid,
                        const struct memory_reading *memory)
{
    output_emit(output, time, EVENT_MEMORY, pid, 0)->memory = memory;
    output_flush(output);
}

struct note *output_note(struct output *output, enum event_type type, uint32_t pid)
{
    if (output->next_note == output->notes.count)
        output->next_note = output->notes.count = 0;
    struct note *note = vector_add(&output->notes);
    note->event = (struct event){.time = output_now(output), .pid = pid, .type = type};
    return note;
}

const struct note *output_due_note(struct output *output, uint64_t time)
{
    if (output->next_note == output->notes.count || output->notes.items[output->next_note].event.time > time)
        return NULL;
    return &output->notes.items[output->next_note++];
}

void output_warn(struct output *output, unsigned scope, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    if (output->warned.count >= MAX_WARNINGS)
        snprintf(text, sizeof(text), "There were more warnings than the %d shown.", MAX_WARNINGS);
    bool is_new;
    table_insert(&output->warned, hash_bytes(text, strlen(text)) + scope, &is_new);
    if (!is_new)
        return;
    struct event *event = &output_note(output, EVENT_WARNING, 0)->event;
    event->warning.text = catalog_add_string(output->catalog, text);
    event->warning.heap_incomplete = scope & WARN_HEAP;
    event->warning.steps_incomplete = scope & WARN_STEPS;
}
