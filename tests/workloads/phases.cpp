/*
 * Does one job for each line of its input, and says when it is done. A job whose name starts with "hot" goes
 * on until the next line comes.
 */
#include <dlfcn.h>
#include <poll.h>
#include <stdio.h>
#include <sys/wait.h>

#include "case.h"

static void *kept;

extern "C" {
SITE void site_churn(void)
{
    free(keep(malloc(100)));
}

SITE size_t tick(size_t value)
{
    return hide(value) * 3;
}

SITE void request(void)
{
    for (int i = 0; i < 5000; i++)
        site_churn();
    usleep(20000);
    NO_TAIL();
}

SITE void site_early(void)
{
    kept = keep(malloc(5000000));
}

SITE void site_late(void)
{
    for (int i = 0; i < 10; i++)
        keep(malloc(1000));
}
}

SITE void fail(void)
{
    throw 1;
}

/* The child waits for its probes, and then costs far less than a debt that the budget would act on. */
static void serve_in_child(void)
{
    if (fork() == 0) {
        usleep(40000);
        for (int i = 0; i < 500; i++)
            site_churn();
        _exit(0);
    }
    wait(NULL);
}

static void do_hot(const char *job)
{
    if (strstr(job, "fork"))
        serve_in_child();
    for (int i = 0; i < 1000; i++) {
        if (strstr(job, "malloc"))
            site_churn();
        if (strstr(job, "tick"))
            tick(i);
        if (strstr(job, "nap"))
            usleep(1);
        if (strstr(job, "load"))
            dlclose(dlopen("libresolv.so.2", RTLD_NOW));
        try {
            if (strstr(job, "throw"))
                fail();
        } catch (int) {
        }
    }
}

static bool read_job(char *job, size_t size)
{
    size_t length = 0;
    while (length + 1 < size && read(0, job + length, 1) == 1 && job[length] != '\n')
        length++;
    job[length] = 0;
    return length;
}

int main(void)
{
    CHECK(write(1, "ready\n", 6) == 6);
    for (char job[64]; read_job(job, sizeof(job));) {
        struct pollfd input = {0, POLLIN, 0};
        while (strncmp(job, "hot", 3) == 0 && poll(&input, 1, 0) == 0)
            do_hot(job);
        if (strcmp(job, "early") == 0)
            site_early();
        if (strcmp(job, "release") == 0)
            free(kept);
        if (strcmp(job, "late") == 0)
            site_late();
        for (int i = 0; i < 10 && strcmp(job, "ticks") == 0; i++)
            tick(i);
        for (int i = 0; i < 20 && strcmp(job, "requests") == 0; i++)
            request();
        if (strcmp(job, "child") == 0)
            serve_in_child();
        CHECK(write(1, job, strlen(job)) > 0 && write(1, " done\n", 6) == 6);
    }
    return 0;
}
