#include "agent/profiling/sentences.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/guard.h"
#include "base/memory.h"

void sentences_add(char **text, const char *format, ...)
{
    char sentence[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof(sentence), format, arguments);
    va_end(arguments);
    AUTO_FREE char *earlier = *text;
    *text = earlier ? xasprintf("%s %s", earlier, sentence) : xstrdup(sentence);
}
