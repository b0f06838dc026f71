// churn PAIRS [KEPT]: allocates and frees PAIRS blocks, then keeps KEPT more.
#include "family.h"

MALLOC_SITE(site_pair, 40)
MALLOC_SITE(site_kept, 24)

int main(int argc, char **argv)
{
    int pairs = atoi(argv[1]), kept = argc > 2 ? atoi(argv[2]) : 0;
    free(keep(malloc(40))); // the allocator sets itself up before the handshake
    case_begin();
    REPEAT(pairs) free(site_pair());
    REPEAT(kept) CHECK(site_kept());
    return case_end();
}
