// An interactive job: echoes lines, says which signals it gets, and exits with status 7 on "quit".
#include "family.h"
#include <signal.h>
#include <stdio.h>

MALLOC_SITE(site_line, 17)

static void announce(int number)
{
    const char *text = number == SIGINT ? "<INT>\n" : number == SIGCONT ? "<CONT>\n" : "<TERM>\n";
    CHECK(write(1, text, strlen(text)) > 0);
}

int main(void)
{
    char line[100];
    signal(SIGINT, announce);
    signal(SIGCONT, announce);
    signal(SIGTERM, announce);
    setlinebuf(stdout);
    printf("<terminal %d, foreground %d>\n", isatty(0) && isatty(1), tcgetpgrp(0) == getpgrp());
    while (scanf("%99s", line) == 1 && strcmp(line, "quit")) {
        site_line();
        printf("<read %s>\n", line);
    }
    return 7;
}
