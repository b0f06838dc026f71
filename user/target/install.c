#include "target/install.h"

#include <libgen.h>
#include <string.h>

#include "base/guard.h"
#include "base/memory.h"

#define PRELOAD_LIBRARY "libheapstep-preload.so"

char *install_find_preload_library(void)
{
    static const char *const places[] = {".", "../lib/heapstep"};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    const char *folder = self ? dirname(self) : ".";
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        AUTO_FREE char *candidate = xasprintf("%s/%s/" PRELOAD_LIBRARY, folder, places[i]);
        char *path = realpath(candidate, NULL);
        if (path && strpbrk(path, ": ")) {
            error_set("LD_PRELOAD cannot name %s, as it has a space or a colon; move heapstep, or use --heap "
                      "sampled",
                      path);
            free(path);
            return NULL;
        }
        if (path)
            return path;
    }
    error_set("cannot find " PRELOAD_LIBRARY
              " in %s or ../lib/heapstep; install it with `make install`, or use --heap sampled",
              folder);
    return NULL;
}

char *install_find_program(const char *name)
{
    if (strchr(name, '/'))
        return access(name, X_OK) == 0 ? xstrdup(name) : NULL;
    const char *search = getenv("PATH");
    AUTO_FREE char *folders = xstrdup(search ? search : "/bin:/usr/bin");
    char *rest = folders;
    for (const char *folder; (folder = strsep(&rest, ":"));) {
        AUTO_FREE char *path = xasprintf("%s/%s", *folder ? folder : ".", name);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}
