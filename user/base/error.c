#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"

enum {
    MESSAGE_SIZE = 2048
};
static _Thread_local char message[MESSAGE_SIZE];

void error_set(const char *format, ...)
{
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

const char *error_general_fix(int code)
{
    return code == EMFILE ? "; raise the limit with `ulimit -n`" : "";
}

bool error_is_shortage(int code)
{
    return code == EMFILE || code == ENFILE || code == ENOMEM;
}

int fail_errno(const char *format, ...)
{
    int code = errno;
    char text[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    error_set("%s: %s%s", text, strerror(code), error_general_fix(code));
    return code > 0 ? -code : -EIO;
}

const char *error_message(void)
{
    return message;
}

int error_report(int exit_status)
{
    log_error("%s", message);
    return exit_status;
}
