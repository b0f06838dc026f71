/*
 * Answers each line with "done". "keep N" allocates N blocks of 100 bytes, and "drop" frees all that are
 * kept. "crowd N" makes the next N blocks fall in one cell of the sampler's table.
 */
#include <stdio.h>

#include "case.h"

static void **kept;

SITE void site_keep(long count)
{
    while (count--) {
        void **block = keep(malloc(100));
        *block = kept;
        kept = block;
    }
}

static void drop(void)
{
    while (kept) {
        void **next = *kept;
        free(kept);
        kept = next;
    }
}

static void crowd(long count)
{
    while (count) {
        void **block = keep(malloc(100));
        if (samples_cell((uintptr_t)block) == 0) {
            *block = kept;
            kept = block;
            count--;
        }
    }
    drop();
}

int main(void)
{
    setlinebuf(stdout);
    puts("ready");
    for (char line[64]; fgets(line, sizeof(line), stdin); puts("done")) {
        long count;
        if (sscanf(line, "keep %ld", &count) == 1)
            site_keep(count);
        else if (sscanf(line, "crowd %ld", &count) == 1)
            crowd(count);
        else
            drop();
    }
    return 0;
}
