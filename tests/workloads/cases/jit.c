// Allocates from code copied to anonymous memory, which it names in a perf map file.
#include "family.h"
#include <stdio.h>
#include <sys/mman.h>

__attribute__((section("jit_text"), no_stack_protector)) SITE void *model(void *(*allocate)(size_t))
{
    return keep(allocate(555));
}
extern char __start_jit_text[], __stop_jit_text[];

int main(void)
{
    size_t size = __stop_jit_text - __start_jit_text;
    char *code = mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    memcpy(code, __start_jit_text, size);
    __builtin___clear_cache(code, code + size);

    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    CHECK(map && fprintf(map, "%lx %zx JS:*compiled app.js\n", (unsigned long)code, size) > 0 &&
          !fclose(map));

    case_begin();
    REPEAT(10)((typeof(model) *)code)(malloc);
    return case_end();
}
