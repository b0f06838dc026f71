// Gives each of PAPI's memory fields a value of its own, and prints them as PAPI reads them.
#include <papi.h>
#include <stdio.h>
#include <sys/mman.h>

#include "case.h"

enum {
    MIB = 1 << 20
};

SITE char *touch(size_t size, int sharing)
{
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return keep(memset(memory, 1, size));
}

int main(void)
{
    munmap(touch(48 * MIB, MAP_PRIVATE), 48 * MIB);
    CHECK(mlock(touch(16 * MIB, MAP_PRIVATE), 16384) == 0);
    touch(4 * MIB, MAP_SHARED);
    PAPI_dmem_info_t info;
    for (int warm = 0; warm < 2; warm++)
        CHECK(PAPI_get_dmem_info(&info) == PAPI_OK);
    printf("size %lld\nresident %lld\nhigh_water_mark %lld\nshared %lld\ntext %lld\nlibrary %lld\nheap %lld\n"
           "locked %lld\nstack %lld\npagesize %lld\n",
           info.size, info.resident, info.high_water_mark, info.shared, info.text, info.library, info.heap,
           info.locked, info.stack, info.pagesize);
}
