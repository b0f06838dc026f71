#include "report/json/stream.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/memory.h"

struct json_stream {
    FILE *out;
    int depth;
    int error; /* the errno of the first write that failed */
    bool needs_comma;
};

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

/* Gives the length of the UTF-8 character at `text`, and returns its code if it needs escaping, or else 0. */
static unsigned control_at(const unsigned char *text, size_t *length)
{
    *length = text[0] == 0x7f ? 1 : text[0] == 0xc2 ? 2 : 3;
    if (*length < 3)
        return text[*length - 1] < 0xa0 ? text[*length - 1] : 0;
    unsigned code = 0x2000 | (text[1] & 0x3fU) << 6 | (text[2] & 0x3fU);
    return (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069) ? code : 0;
}

/*
 * json-c does not escape DEL, the C1 controls or the marks that reorder text, and a terminal may act on them.
 * `text` is valid UTF-8.
 */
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

struct json_stream *json_stream_start(FILE *out)
{
    struct json_stream *stream = NEW(struct json_stream);
    stream->out = out;
    json_stream_open(stream, NULL, '{');
    return stream;
}

int json_stream_finish(struct json_stream *stream)
{
    json_stream_close(stream, '}');
    check(stream, fputc('\n', stream->out));
    check(stream, fflush(stream->out));
    int error = stream->error;
    free(stream);
    return error && error != EPIPE ? fail(-error, "cannot write the JSON: %s", strerror(error)) : 0;
}

void json_stream_put_members(struct json_stream *stream, json_object *object)
{
    json_object_object_foreach(object, key, value)
        json_stream_put(stream, key, json_object_get(value));
    json_object_put(object);
}
