/*
 * Runs each argument, such as "P=malloc(100) free(P)", as a step named by its position.
 * P is a variable, &P its address, and T a text of 99 characters.
 */
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#include "case.h"
#include "heapstep.h"

static uintptr_t variable;
static char text[100];

static uintptr_t value_of(const char *word)
{
    if (strcmp(word, "P") == 0)
        return variable;
    if (strcmp(word, "&P") == 0)
        return (uintptr_t)&variable;
    return strcmp(word, "T") == 0 ? (uintptr_t)text : strtoull(word, NULL, 0);
}

SITE void make_call(char *call)
{
    int assigns = strncmp(call, "P=", 2) == 0;
    char *rest, *name = strtok_r(call + 2 * assigns, "(", &rest);
    uintptr_t (*function)(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t) = dlsym(RTLD_DEFAULT, name);
    if (!function) {
        fprintf(stderr, "no function %s\n", name);
        exit(1);
    }
    uintptr_t values[5] = {0}, *value = values;
    for (char *word; (word = strtok_r(NULL, ",)", &rest));)
        *value++ = value_of(word);
    uintptr_t result = function(values[0], values[1], values[2], values[3], values[4]);
    if (assigns)
        variable = result;
}

int main(int argc, char **argv)
{
    memset(text, 'x', sizeof(text) - 1);
    for (int i = 1; i < argc; i++) {
        char kind[16];
        snprintf(kind, sizeof(kind), "%d", i);
        variable = 0;
        HEAPSTEP_STEP_BEGIN(kind);
        for (char *call, *rest = argv[i]; (call = strsep(&rest, " "));)
            make_call(call);
        HEAPSTEP_STEP_END();
    }
    return 0;
}
