/* Builds a text from whole sentences. */
#pragma once

#include "base/error.h"

/* `*text` starts as NULL, and the caller frees it. */
PRINTF_LIKE(2) void sentences_add(char **text, const char *format, ...);
