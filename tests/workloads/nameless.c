/*
 * Three static functions, which have no names once the file is stripped. Their work is as 5 to 3 to 2, and
 * they keep 5,000, 3,000 and 2,000 bytes. -DLIBRARY leaves out main(), and -DCALLER everything else.
 */
#include <stdio.h>
#include <stdlib.h>

void exported_entry(long rounds);

#ifndef CALLER
static void *volatile kept;

/* Each loop has many instructions, so that a function's samples fall on many addresses. */
#define WORKER(name, weight)                                                                                 \
    __attribute__((noipa)) static void name(long rounds)                                                     \
    {                                                                                                        \
        static void *volatile block;                                                                         \
        volatile unsigned long state = 1;                                                                    \
        kept = block = block ?: malloc(1000L * (weight));                                                    \
        _Pragma("GCC unroll 8") for (long i = 0; i < rounds * (weight); i++) state = state * 31 + 7;         \
    }

WORKER(hidden_large, 5)
WORKER(hidden_medium, 3)
WORKER(hidden_small, 2)

__attribute__((noipa)) static void hidden_dispatch(long rounds)
{
    hidden_large(rounds);
    hidden_medium(rounds);
    hidden_small(rounds);
    kept = NULL; /* This keeps the last call from becoming a jump. */
}

__attribute__((noipa)) void exported_entry(long rounds)
{
    hidden_dispatch(rounds);
    kept = NULL;
}
#endif

#ifndef LIBRARY
/* Each line of input is a number of passes. */
int main(void)
{
    for (int passes; scanf("%d", &passes) == 1; fflush(stdout)) {
        while (passes--)
            exported_entry(200000);
        puts("done");
    }
    return 0;
}
#endif
