/*
 * Work that does not come to its end. After ten quick steps, "sleep" and "spin" stay in the eleventh for
 * ever, "crash" dies in it, and "grow" takes memory until it is killed.
 */
#include <signal.h>
#include <sys/resource.h>

#include "case.h"

SITE void wait_for_ever(void)
{
    CHECK(write(1, "stuck\n", 6) == 6);
    for (;;)
        pause();
}

SITE void spin_for_ever(void)
{
    CHECK(write(1, "stuck\n", 6) == 6);
    for (size_t i = 0;; i++)
        hide(i);
}

SITE void handle(const char *how)
{
    free(keep(malloc(1000)));
    if (strcmp(how, "sleep") == 0)
        wait_for_ever();
    if (strcmp(how, "spin") == 0)
        spin_for_ever();
    if (strcmp(how, "crash") == 0)
        raise(SIGSEGV);
    while (strcmp(how, "grow") == 0)
        memset(keep(malloc(1 << 20)), 1, 1 << 20);
    NO_TAIL();
}

int main(int argc, char **argv)
{
    CHECK(argc == 2 && setrlimit(RLIMIT_CORE, &(struct rlimit){0}) == 0);
    case_begin();
    for (int i = 0; i < 10; i++)
        handle("");
    handle(argv[1]);
    return case_end();
}
