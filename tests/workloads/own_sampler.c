/* A program with its own otel_memory probes, made with SystemTap's header. It does not report its mallocs. */
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#include "case.h"

volatile unsigned short otel_memory_alloc_semaphore __attribute__((section(".probes")));
volatile unsigned short otel_memory_free_semaphore __attribute__((section(".probes")));

static char pool[100][1000];

SITE void site_pool(void *block)
{
    if (otel_memory_alloc_semaphore)
        DTRACE_PROBE3(otel_memory, alloc, block, sizeof(pool[0]), hide(50000));
}

SITE void site_malloc(void)
{
    keep(malloc(50000000));
}

int main(void)
{
    case_begin();
    for (int i = 0; i < 100; i++)
        site_pool(pool[i]);
    for (int i = 0; i < 70 && otel_memory_free_semaphore; i++)
        DTRACE_PROBE1(otel_memory, free, keep(pool[i]));
    site_malloc();
    return case_end();
}
