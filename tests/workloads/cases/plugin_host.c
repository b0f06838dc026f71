// Loads, runs and unloads each library named, all at one address.
#include "case.h"
#include <dlfcn.h>

SITE void *run_plugin(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    void (*run)(void) = dlsym(library, "plugin_run");
    run();
    CHECK(dlclose(library) == 0);
    return run;
}

int main(int argc, char **argv)
{
    void *address = run_plugin(argv[1]);
    for (int i = 2; i < argc; i++)
        CHECK(run_plugin(argv[i]) == address);
    return 0;
}
