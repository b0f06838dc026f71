/* Functions that a compiler or a linker makes hard to measure, beside ordinary ones. It is valid C++ too. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))
#define ALWAYS_INLINE inline __attribute__((always_inline))
#ifdef __cplusplus
#define PRIVATE_BEGIN                                                                                        \
    namespace shop                                                                                           \
    {                                                                                                        \
    namespace                                                                                                \
    {
#define PRIVATE_END                                                                                          \
    }                                                                                                        \
    }                                                                                                        \
    using namespace shop;
#else
#define PRIVATE_BEGIN
#define PRIVATE_END
#endif

void *volatile kept;
volatile int rounds = 10;

#define WORK(size)                                                                                           \
    for (int i = 0; i < rounds; i++) {                                                                       \
        kept = malloc(size);                                                                                 \
        if (!kept)                                                                                           \
            printf("%d %d\n", i, rounds);                                                                    \
        free(kept);                                                                                          \
    }

PRIVATE_BEGIN
static ALWAYS_INLINE void half_inlined(int size)
{
    kept = malloc(size);
}
PRIVATE_END
static ALWAYS_INLINE void all_inlined(int size)
{
    kept = calloc(size, 2);
}

NOINLINE void ordinary(int size){WORK(size + 1)} /* A wrapper is no twin of what it jumps to. */
NOINLINE void wrapper(int size)
{
    ordinary(size);
}
/* gcc calls a copy without the constant argument. */
static NOINLINE void cloned(int size, int factor)
{
    WORK(size * factor + 2)
}

#ifndef __cplusplus
void second_name(int size) __attribute__((alias("ordinary")));
#else
#define second_name ordinary
#endif

/* gcc gives the private twins one address, and makes one of the public twins a jump to the other. */
static NOINLINE void private_json(int size)
{
    kept = calloc(size, 3);
}
static NOINLINE void private_yaml(int size)
{
    kept = calloc(size, 3);
}
void public_json(int size)
{
    WORK(size) WORK(size + 4) WORK(size + 5) WORK(size + 6)
}
void public_yaml(int size)
{
    WORK(size) WORK(size + 4) WORK(size + 5) WORK(size + 6)
}

/* gcc splits this, in order to inline only its test. */
void split_up(int size)
{
    if (__builtin_expect(rounds < 0 || size > 1, 1))
        return;
    WORK(size + 8) WORK(size + 9)
}

/* gcc splits this too, but then puts it together again, which its debug information shows as an inlined call.
 */
void rejoined(int size)
{
    if (__builtin_expect(size > 1, 1))
        return;
    WORK(size + 10) WORK(size + 11)
}

int main(int count, char **arguments)
{
    void (*volatile by_pointer)(int) = half_inlined, (*volatile json)(int) = public_json,
                    (*volatile yaml)(int) = public_yaml;
    void (*volatile whole)(int) = rejoined;
    /* Its type comes before the loop in the debug information, and must not be taken for the loop's scope. */
    struct {
        char byte;
    } input;
    for (int i = 0; i < 10; i++) {
        by_pointer(count);
        half_inlined(count);
        all_inlined(count);
        split_up(count);
        split_up(rounds);
        whole(count);
        wrapper(count);
        second_name(count);
        cloned(count, 7);
        private_json(count);
        private_yaml(count);
        json(count);
        yaml(count);
    }
    /* Under _FORTIFY_SOURCE this goes through an inlined wrapper, which is also named read. */
    return arguments[0] && read(-1, &input.byte, 1) > 0;
}
