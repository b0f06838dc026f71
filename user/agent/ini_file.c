#include "agent/ini_file.h"

#include <ctype.h>
#include <iconv.h>
#include <ini.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/guard.h"
#include "base/memory.h"
#include "base/text.h"

enum {
    LINE_LIMIT = 4096,
    TITLE_LIMIT = 48 /* inih cuts a longer one short without a word */
};

/* inih reports a section only with its keys, so this key is fed to it after each title. */
#define TITLE_KEY "\x01"

struct reading {
    struct ini_visitor *visitor;
    const char *next, *end;
    bool after_title;
    int result;
};

static const char *const spaces[] = {" ", "\t", "\u200b", "\ufeff"};
static const char *const quotes[][2] = {{"\"", "\""}, {"'", "'"}, {"“", "”"}, {"‘", "’"}};

static char *trim(char *text)
{
    for (size_t i = 0; i < ARRAY_SIZE(spaces);) {
        if (text_starts_with(text, spaces[i]))
            text += strlen(spaces[i]), i = 0;
        else if (text_ends_with(text, spaces[i]))
            text[strlen(text) - strlen(spaces[i])] = '\0', i = 0;
        else
            i++;
    }
    return text;
}

char *ini_file_unquote(char *text)
{
    text = trim(text);
    for (size_t i = 0; i < ARRAY_SIZE(quotes); i++) {
        if (!text_starts_with(text, quotes[i][0]))
            continue;
        char *inside = text + strlen(quotes[i][0]), *close = strstr(inside, quotes[i][1]);
        if (close && !close[strlen(quotes[i][1])]) {
            *close = '\0';
            return trim(inside);
        }
    }
    return text;
}

/* A comment starts at a ';' or '#' that follows a space, outside quotes. */
static int cut_comment(char *text)
{
    for (char *at = text; *at; at++) {
        bool after_space = at == text || isblank((unsigned char)at[-1]);
        if (after_space && (*at == ';' || *at == '#')) {
            *at = '\0';
            break;
        }
        for (size_t i = 0; i < ARRAY_SIZE(quotes) && (after_space || at[-1] == '='); i++) {
            if (!text_starts_with(at, quotes[i][0]))
                continue;
            char *close = strstr(at + 1, quotes[i][1]);
            if (!close)
                return fail(-EINVAL, "the quote in %s is not closed", at);
            at = close;
            break;
        }
    }
    return 0;
}

/* Text copied from a web page has them for spaces. */
static void replace_no_break_spaces(char *text)
{
    for (char *at = text; (at = strstr(at, "\u00a0"));) {
        *at++ = ' ';
        memmove(at, at + 1, strlen(at));
    }
}

static int take_line(struct reading *reading, char *line, size_t capacity)
{
    const char *start = reading->next;
    size_t length = 0;
    for (; start + length < reading->end && start[length] != '\n' && start[length] != '\r'; length++)
        if (iscntrl((unsigned char)start[length]) && start[length] != '\t')
            return fail(-EINVAL, "control character 0x%02x; save the file as plain text", start[length]);
    if (length + 2 >= capacity)
        return fail(-EINVAL, "the line is longer than %zu bytes", capacity - 3);
    reading->next += MIN(length + 1, (size_t)(reading->end - start));
    if (reading->next < reading->end && start[length] == '\r' && *reading->next == '\n')
        reading->next++;
    memcpy(line, start, length);
    line[length] = '\0';

    replace_no_break_spaces(line);
    char *text = trim(line);
    TRY(cut_comment(text));
    text = trim(text);
    memmove(line, text, strlen(text) + 1);
    reading->after_title = *line == '[';
    if (reading->after_title && strchr(line, ']') != line + strlen(line) - 1)
        return fail(-EINVAL, "'%s' is not a section's title; write it like [rule web]", line);
    if (reading->after_title && strlen(line) > TITLE_LIMIT + 2)
        return fail(-EINVAL, "the title %s is longer than %d bytes", line, TITLE_LIMIT);
    if (!reading->after_title && *line && !strpbrk(line, "=:"))
        return fail(-EINVAL, "'%s' is neither [a section] nor key = value", line);
    return 0;
}

static char *feed_line(char *line, int capacity, void *context)
{
    struct reading *reading = context;
    if (reading->result < 0)
        return NULL;
    if (reading->after_title) {
        reading->after_title = false;
        snprintf(line, capacity, TITLE_KEY "=");
        return line;
    }
    if (reading->next == reading->end)
        return NULL;
    reading->visitor->line++;
    reading->result = take_line(reading, line, capacity);
    return reading->result < 0 ? NULL : line;
}

static int visit_setting(void *context, const char *title, const char *name, const char *value)
{
    struct reading *reading = context;
    if (strcmp(name, TITLE_KEY) == 0) {
        AUTO_FREE char *copy = xstrdup(title);
        reading->result = reading->visitor->section(reading->visitor, ini_file_unquote(copy));
        return true;
    }
    AUTO_FREE char *key = xstrdup(name);
    AUTO_FREE char *copy = xstrdup(value);
    for (char *at = key; *at; at++)
        *at = (char)(*at == '-' ? '_' : tolower((unsigned char)*at));
    reading->result =
        reading->visitor->setting(reading->visitor, ini_file_unquote(key), ini_file_unquote(copy));
    return true;
}

/* What Windows PowerShell's > writes. */
static char *from_utf16(const void *bytes, size_t *size)
{
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1)
        return NULL;
    size_t capacity = *size * 2, room = capacity;
    AUTO_FREE char *text = xcalloc(capacity, 1);
    char *in = (char *)bytes, *out = text;
    bool failed = iconv(converter, &in, size, &out, &room) == (size_t)-1;
    iconv_close(converter);
    *size = capacity - room;
    return failed ? NULL : TAKE(text);
}

int ini_file_visit(const void *bytes, size_t size, struct ini_visitor *visitor)
{
    AUTO_FREE char *converted = NULL;
    visitor->line = 1;
    if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0)) {
        bytes = converted = from_utf16(bytes, &size);
        if (!converted)
            return fail(-EINVAL, "the file starts as UTF-16 but cannot be read so; save it as UTF-8");
    }
    visitor->line = 0;
    ini_use_stack = true;
    ini_max_line = LINE_LIMIT;
    ini_allow_inline_comments = false; /* it would look for them inside quotes too */
    struct reading reading = {.visitor = visitor, .next = bytes, .end = (const char *)bytes + size};
    int refused = ini_parse_stream(feed_line, &reading, visit_setting, &reading);
    TRY(reading.result);
    return refused ? fail(-EINVAL, "this is not an INI file") : 0;
}
