// Two steps whose CPU time is fixed: one leaves its work to four threads, and the other spins.
#include "case.h"

#include <pthread.h>
#include <time.h>

enum {
    WORKERS = 4
};

static long cpu_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void *compute(void *unused)
{
    while (cpu_ms() < 40)
        for (size_t i = 0; hide(i) < 100000; i++) {
        }
    return unused;
}

SITE void multiply(void)
{
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        CHECK(pthread_create(&workers[i], NULL, compute, NULL) == 0);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
}

SITE void spin(void)
{
    for (long end = cpu_ms() + 150; cpu_ms() < end;) {
        for (int i = 0; i < 10000; i++) {
#ifdef __aarch64__
            __asm__ volatile("isb");
#else
            __asm__ volatile("pause");
#endif
        }
    }
}

int main(void)
{
    multiply();
    spin();
}
