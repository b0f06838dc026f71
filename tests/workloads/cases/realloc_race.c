// An allocator whose realloc does not return until another thread has been given the old address.
#include "family.h"
#include <semaphore.h>
#include <stdatomic.h>

static _Alignas(16) char arena[1 << 20];
static atomic_size_t used;
static void *_Atomic released;
static sem_t was_released, was_reused;

static inline void *fresh(size_t size)
{
    return arena + atomic_fetch_add(&used, (size + 15) & ~15ul);
}

SITE void *malloc(size_t size)
{
    void *block = atomic_exchange(&released, NULL);
    return block ? block : fresh(size);
}
SITE void *calloc(size_t count, size_t size)
{
    return fresh(count * size);
}
SITE void free(void *block)
{
    if (block)
        *(volatile char *)block = 0;
}

SITE void *realloc(void *block, size_t size)
{
    void *moved = fresh(size);
    released = block;
    sem_post(&was_released);
    while (sem_wait(&was_reused)) {
    }
    return moved;
}

MALLOC_SITE(site_old, 64)
MALLOC_SITE(site_reuser, 48)
SITE void *site_moved(void *block)
{
    return keep(realloc(block, 500));
}

static void *reuse(void *unused)
{
    REPEAT(50)
    {
        while (sem_wait(&was_released)) {
        }
        void *expected = released;
        CHECK(site_reuser() == expected);
        sem_post(&was_reused);
    }
    return unused;
}

int main(void)
{
    sem_init(&was_released, 0, 0);
    sem_init(&was_reused, 0, 0);
    case_begin();
    pthread_t reuser = start_thread(reuse, NULL);
    REPEAT(50) site_moved(site_old());
    pthread_join(reuser, NULL);
    return case_end();
}
