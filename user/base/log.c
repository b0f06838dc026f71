#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/guard.h"
#include "base/text.h"

static enum log_level current_level = LOG_NORMAL;

void log_set_level(enum log_level level)
{
    current_level = level;
}

enum log_level log_level(void)
{
    return current_level;
}

__attribute__((format(printf, 2, 0))) static void print(const char *label, const char *format,
                                                        va_list arguments)
{
    char text[8192];
    vsnprintf(text, sizeof(text), format, arguments);
    char *rest = text;
    for (char *line; (line = strsep(&rest, "\n"));) {
        AUTO_FREE char *safe = text_printable(line);
        if (line != text)
            fprintf(stderr, "  %s\n", safe);
        else if (label)
            fprintf(stderr, "%s: %s%s\n", program_invocation_short_name, label, safe);
        else
            fprintf(stderr, "%s\n", safe);
    }
}

#define DEFINE_LOG(name, least_level, label)                                                                 \
    void name(const char *format, ...)                                                                       \
    {                                                                                                        \
        if (current_level < (least_level))                                                                   \
            return;                                                                                          \
        va_list arguments;                                                                                   \
        va_start(arguments, format);                                                                         \
        print(label, format, arguments);                                                                     \
        va_end(arguments);                                                                                   \
    }

DEFINE_LOG(log_error, LOG_QUIET, "")
DEFINE_LOG(log_warning, LOG_QUIET, "warning: ")
DEFINE_LOG(log_info, LOG_NORMAL, NULL)
DEFINE_LOG(log_debug, LOG_VERBOSE, "debug: ")
