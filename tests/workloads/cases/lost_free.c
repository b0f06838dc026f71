// lost_free PAIRS: frees a block after PAIRS others have filled the ring, waits, and takes its address again.
#include "family.h"
#include <stdint.h>

MALLOC_SITE(site_first, 200)
MALLOC_SITE(site_again, 200)
MALLOC_SITE(site_pair, 40)

int main(int argc, char **argv)
{
    int pairs = atoi(argv[1]);
    free(keep(malloc(40))); // the allocator sets itself up before the handshake
    case_begin();
    uintptr_t address = (uintptr_t)site_first();
    REPEAT(pairs) free(site_pair());
    free((void *)address);
    case_wait("freed\n");
    CHECK((uintptr_t)site_again() == address);
    return case_end();
}
