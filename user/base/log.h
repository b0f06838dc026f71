/* Messages on standard error. Control characters other than newline are escaped. */
#pragma once

#include "base/error.h"

enum log_level {
    LOG_QUIET,
    LOG_NORMAL,
    LOG_VERBOSE
};

void log_set_level(enum log_level level);
enum log_level log_level(void);

PRINTF_LIKE(1) void log_error(const char *format, ...);
PRINTF_LIKE(1) void log_warning(const char *format, ...);
/* Without the program's name; silent under LOG_QUIET. */
PRINTF_LIKE(1) void log_info(const char *format, ...);
PRINTF_LIKE(1) void log_debug(const char *format, ...);
