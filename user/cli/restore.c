/* heapstep restore */
#include "capture/capture.h"
#include "cli/pids.h"
#include "cli/recording.h"

static int add_pids(void *settings, const char *value)
{
    return pids_parse(value, settings);
}

static const struct option_spec options[] = {
    {"pid", 'p', "PID[,PID]", "The processes, with their descendants", add_pids},
    {NULL},
};

static int restore_all(pid_list *pids)
{
    size_t named_count = pids->count, restored = 0;
    int failure = proc_add_descendants(pids);
    for (size_t i = 0; i < pids->count; i++) {
        int result = restore_process(pids->items[i]);
        restored += result > 0;
        if (result > 0)
            printf("Took %d hooks out of process %d.\n", result, pids->items[i]);
        if (result >= 0 || (result == -ESRCH && i >= named_count))
            continue;
        if (result == -EBUSY)
            error_set("a heapstep that is still running has its hooks in process %d; it takes them out when "
                      "it ends",
                      pids->items[i]);
        failure = error_report(-1);
    }
    if (!restored && !failure)
        puts("No hooks were left.");
    return failure ? EXIT_OWN_FAILURE : 0;
}

static const struct command restore_command;

static int run(int argc, char **argv)
{
    pid_list pids = {0};
    struct operands operands;
    int result = command_parse(&restore_command, argc, argv,
                               (struct option_group[]){{options, &pids}, {NULL}}, &operands);
    for (int i = 0; result == 0 && i < operands.word_count; i++)
        result = pids_parse(operands.words[i], &pids);
    if (result == 0 && (!pids.count || operands.after_dashes))
        result = fail(-EINVAL, "give the process to restore with -p PID");
    result = result < 0 ? error_report(EXIT_OWN_FAILURE) : restore_all(&pids);
    vector_free(&pids);
    return result;
}

static const struct command restore_command = {
    .name = "restore",
    .order = 95,
    .summary = "Take out the hooks that a killed heapstep has left in a process",
    .usage = "-p PID[,PID]",
    .examples = "  sudo heapstep restore -p \"$(pidof redis-server)\"\n",
    .run = run,
};
REGISTER(commands, restore_command);
