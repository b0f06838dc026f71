// Memory that comes from the kernel, not from the allocator.
#include "family.h"
#include <fcntl.h>
#include <sys/mman.h>

enum {
    MIB = 1 << 20
};

SITE char *site_map(size_t size)
{
    return keep(mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}
SITE void site_remap(void *region)
{
    CHECK(mremap(region, MIB, 5 * MIB, MREMAP_MAYMOVE) != MAP_FAILED);
}
SITE void site_break(void)
{
    CHECK(sbrk(3 * MIB) != (void *)-1);
}
SITE void site_file(void)
{
    CHECK(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0) != MAP_FAILED);
}
MALLOC_SITE(site_heap, 2 * MIB)

int main(int argc, char **argv)
{
    if (argc > 1) {
        // Grows as a program with an inlined allocator does, slowly enough to be seen.
        REPEAT(45)
        {
            memset(site_map(MIB), 1, MIB);
            usleep(5000);
        }
        return 0;
    }
    site_heap();
    CHECK(munmap(site_map(8 * MIB) + MIB, 2 * MIB) == 0);
    site_remap(site_map(MIB));
    site_break();
    site_file();
    return 0;
}
