#include "report/json_stream.h"

#include <math.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

static void check(struct json_stream *stream, int result)
{
    if (result < 0 && !stream->error)
        stream->error = errno;
}

static void start_item(struct json_stream *stream, const char *key)
{
    if (stream->depth)
        check(stream, fprintf(stream->out, "%s\n%*s", stream->needs_comma ? "," : "", stream->depth, ""));
    if (key)
        check(stream, fprintf(stream->out, "\"%s\": ", key));
}

void json_stream_open(struct json_stream *stream, const char *key, char bracket)
{
    start_item(stream, key);
    check(stream, fputc(bracket, stream->out));
    stream->depth++;
    stream->needs_comma = false;
}

void json_stream_close(struct json_stream *stream, char bracket)
{
    stream->depth--;
    if (stream->needs_comma)
        check(stream, fprintf(stream->out, "\n%*s", stream->depth, ""));
    check(stream, fputc(bracket, stream->out));
    stream->needs_comma = true;
}

/* The control character at `text` that json-c leaves as it is, and its length in UTF-8; or 0. */
static unsigned control_at(const unsigned char *text, size_t *length)
{
    *length = text[0] == 0x7f ? 1 : text[0] == 0xc2 ? 2 : 3;
    if (*length < 3)
        return text[*length - 1] < 0xa0 ? text[*length - 1] : 0;
    unsigned code = 0x2000 | (text[1] & 0x3fU) << 6 | (text[2] & 0x3fU);
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? code : 0;
}

/* A terminal may act on DEL, the C1 controls and the marks that reorder text. `text` is valid UTF-8. */
static void put_escaping_controls(struct json_stream *stream, const char *text)
{
    while (*text) {
        size_t length = strcspn(text, "\x7f\xc2\xe2");
        unsigned control = length ? 0 : control_at((const unsigned char *)text, &length);
        if (control)
            check(stream, fprintf(stream->out, "\\u%04x", control));
        else
            check(stream, fwrite(text, 1, length, stream->out) == length ? 0 : -1);
        text += length;
    }
}

void json_stream_put(struct json_stream *stream, const char *key, json_object *value)
{
    if (!stream->error) {
        start_item(stream, key);
        put_escaping_controls(stream, json_object_to_json_string_ext(value, JSON_C_TO_STRING_NOSLASHESCAPE));
    }
    json_object_put(value);
    stream->needs_comma = true;
}

int json_stream_finish(struct json_stream *stream)
{
    check(stream, fputc('\n', stream->out));
    check(stream, fflush(stream->out));
    if (stream->error && stream->error != EPIPE)
        return fail(-stream->error, "cannot write the JSON: %s", strerror(stream->error));
    return 0;
}

json_object *json_text(const char *text)
{
    AUTO_FREE char *valid = text_valid_utf8(text);
    return json_object_new_string(valid);
}

json_object *json_number(double value)
{
    return isnan(value) ? NULL : json_object_new_int64(llround(fmax(fmin(value, 0x1p62), -0x1p62)));
}

json_object *json_decimal(double value)
{
    char text[64];
    snprintf(text, sizeof(text), "%.2f", fmax(fmin(value, 1e30), -1e30));
    return isnan(value) ? NULL : json_object_new_double_s(value, text);
}

json_object *json_stack(const struct catalog *catalog, stack_id stack)
{
    json_object *names = json_object_new_array();
    for (struct frame_cursor frame = {0}; catalog_next_frame(catalog, stack, &frame);)
        json_object_array_add(names, json_text(frame.function));
    return names;
}
