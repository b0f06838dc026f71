// The guide's server: it answers a made-up request every 5 ms, and forgets to free one session in four.
// Its cache is full from the start, and each request replaces the oldest entry.
#include "case.h"

#include <stdio.h>

SITE static char *session_open(void)
{
    return memset(keep(malloc(16384)), 1, 16384);
}

SITE static void render_reply(void)
{
    free(keep(malloc(50000)));
    NO_TAIL();
}

enum {
    CACHE_ENTRIES = 2000
};

static char *cache[CACHE_ENTRIES];

SITE static void cache_put(unsigned id)
{
    free(cache[id % CACHE_ENTRIES]);
    cache[id % CACHE_ENTRIES] = memset(keep(malloc(24000)), 1, 24000);
}

SITE void handle_request(unsigned id)
{
    char *session = session_open();
    cache_put(id);
    if (id % 4 == 0)
        return;
    render_reply();
    free(session);
    NO_TAIL();
}

// Prints its pid, and goes into the background.
int main(void)
{
    for (unsigned id = 0; id < CACHE_ENTRIES; id++)
        cache_put(id);
    pid_t server = fork();
    if (server)
        return server < 0 || printf("%d\n", server) < 0;
    close(STDOUT_FILENO);
    for (unsigned id = 0; id < 20000; id++) {
        handle_request(id);
        usleep(5000);
    }
}
