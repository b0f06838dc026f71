// Three ways to grow. `holes` and `pages` shrink big buffers with realloc, and reach 300 MiB and 64 MiB
// resident with little live. `honest` keeps what it asks for.
#include <malloc.h>

#include "case.h"

static char *buffers[16384];

SITE static char *read_message(size_t size)
{
    return keep(memset(keep(malloc(size)), 1, size));
}

SITE static char *shrink_to_fit(char *message, size_t size)
{
    return keep(realloc(message, size));
}

int main(int argc, char **argv)
{
    CHECK(argc == 2);
    if (strcmp(argv[1], "holes") == 0) {
        for (int i = 0; i < 4096; i++)
            buffers[i] = read_message(75 << 10);
        for (int i = 0; i < 4096; i++)
            buffers[i] = shrink_to_fit(buffers[i], 1024);
    } else if (strcmp(argv[1], "pages") == 0) {
        // Each buffer is a mapping of its own, and keeps a whole page however small it becomes.
        mallopt(M_MMAP_THRESHOLD, 4096);
        mallopt(M_TOP_PAD, 0);
        for (int i = 0; i < 16384; i++)
            buffers[i] = shrink_to_fit(read_message(8192), 64);
    } else {
        for (int i = 0; i < 1024; i++)
            buffers[i] = read_message(64 << 10);
    }
}
