#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/vector.h"
#include "base/version.h"
#include "capture/capture.h"
#include "cli/command.h"
#include "cli/job.h"

enum {
    EXIT_USAGE = 2
};

static int by_order(const void *left, const void *right)
{
    return ((const struct command *)left)->order - ((const struct command *)right)->order;
}

static void print_overview(FILE *out)
{
    fputs("heapstep tells how long each step of a program took, what it waited for and what it allocated.\n\n"
          "Usage: heapstep COMMAND [OPTIONS]\n"
          "       heapstep [OPTIONS] (-p PID | -- COMMAND...)    short for `heapstep record`\n\nCommands:\n",
          out);
    VECTOR(struct command) sorted = {0};
    registry_for_each(command, commands)
        vector_push(&sorted, **command);
    vector_sort(&sorted, by_order);
    vector_for_each(command, &sorted)
        fprintf(out, "  %-10s %s\n", command->name, command->summary);
    vector_free(&sorted);
    fputs("\nExamples:\n"
          "  sudo heapstep -p $(pidof redis-server) -d 10s\n"
          "  sudo heapstep --step sqlite3_step -- sqlite3 app.db 'select count(*) from t'\n"
          "  heapstep report --view slow\n\n"
          "`heapstep COMMAND --help` lists a command's options.\n",
          out);
}

static int run(const char *name, int argc, char **argv)
{
    struct nearest nearest = {.wanted = name};
    registry_for_each(command, commands) {
        if (strcmp((*command)->name, name) == 0) {
            int status = (*command)->run(argc, argv);
            job_die_if_interrupted();
            return status;
        }
        nearest_offer(&nearest, (*command)->name);
    }
    if (nearest.count)
        error_set("unknown command '%s'; did you mean '%s'? To trace a program, put -- before it", name,
                  nearest.names[0]);
    else
        error_set(
            "unknown command '%s'; to trace a program, run `heapstep -- %s`; else see `heapstep --help`",
            name, name);
    return error_report(EXIT_USAGE);
}

int main(int argc, char **argv)
{
    guardian_run_if_asked(argc, argv);
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    const char *first = argv[1];
    if (strcmp(first, "help") == 0 && argc > 2)
        return run(argv[2], 2, (char *[]){argv[2], "--help", NULL});
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0 || strcmp(first, "help") == 0) {
        print_overview(stdout);
        return 0;
    }
    if (strcmp(first, "--version") == 0 || strcmp(first, "-V") == 0) {
        puts("heapstep " HEAPSTEP_VERSION);
        return 0;
    }
    if (strcmp(first, "-l") == 0)
        return run("list", argc - 1, argv + 1);
    return first[0] == '-' ? run("record", argc, argv) : run(first, argc - 1, argv + 1);
}
