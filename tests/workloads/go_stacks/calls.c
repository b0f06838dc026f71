// The C half of main.go.
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>

void calledBack(int size);

void *volatile kept;

__attribute__((noinline)) void c_allocate(int size)
{
    kept = malloc(size);
}

__attribute__((noinline)) void c_calls_back(int size)
{
    calledBack(size);
    kept = NULL;
}

static void *c_thread(void *size)
{
    c_calls_back((int)(intptr_t)size);
    return NULL;
}

void c_starts_thread(int size)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, c_thread, (void *)(intptr_t)size) != 0)
        abort();
    pthread_join(thread, NULL);
}
