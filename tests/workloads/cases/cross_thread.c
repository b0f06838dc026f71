// Blocks freed by another thread, while two more threads realloc and malloc out of the same arena.
#include "family.h"
#include <malloc.h>

enum {
    ROUNDS = 5000
};
static int channel[2];

MALLOC_SITE(site_produced, 72)
MALLOC_SITE(site_rival, 2000)
SITE void *site_resized(void *block, size_t size)
{
    return keep(realloc(block, size));
}

static void *produce(void *unused)
{
    REPEAT(ROUNDS)
    {
        void *block = site_produced();
        CHECK(write(channel[1], &block, sizeof block) == sizeof block);
    }
    return unused;
}

static void *consume_most(void *block)
{
    for (int i = 0; i < ROUNDS; i++) {
        CHECK(read(channel[0], &block, sizeof block) == sizeof block);
        if (i % 10)
            free(block);
    }
    return NULL;
}

static void *resize(void *block)
{
    for (int i = 0; i < ROUNDS; i++)
        block = site_resized(block, i % 2 ? 9000 : 2000);
    return block;
}

static void *take_addresses(void *unused)
{
    REPEAT(ROUNDS) site_rival();
    return unused;
}

int main(void)
{
    void *(*bodies[])(void *) = {produce, consume_most, resize, take_addresses};
    pthread_t threads[4];
    CHECK(mallopt(M_ARENA_MAX, 1) && pipe(channel) == 0);
    case_begin();
    for (int i = 0; i < 4; i++)
        threads[i] = start_thread(bodies[i], NULL);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return case_end();
}
