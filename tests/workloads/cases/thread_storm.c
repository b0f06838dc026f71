// Ten waves of 32 threads that allocate and exit, to be preempted inside probes and sampled on their way out.
#include "family.h"

MALLOC_SITE(site_storm, 32)

static void *allocate(void *unused)
{
    REPEAT(199) free(site_storm());
    site_storm();
    return unused;
}

int main(void)
{
    pthread_t threads[32];
    case_begin();
    REPEAT(10)
    {
        for (int i = 0; i < 32; i++)
            threads[i] = start_thread(allocate, NULL);
        for (int i = 0; i < 32; i++)
            pthread_join(threads[i], NULL);
    }
    return case_end();
}
