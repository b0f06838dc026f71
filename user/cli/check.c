#include <signal.h>

#include "base/log.h"
#include "cli/analysed_trace.h"
#include "cli/recording.h"
#include "report/gate/gate.h"

static const struct command check_command;

struct settings {
    struct gate *gate;
    const char *baseline;
};

static void settings_deinit(struct settings *settings)
{
    gate_destroy(settings->gate);
}

static int set_baseline(void *settings, const char *value)
{
    ((struct settings *)settings)->baseline = value;
    return 0;
}

static int add_max(void *settings, const char *value)
{
    return gate_add_budget(((struct settings *)settings)->gate, value, false);
}

static int add_max_increase(void *settings, const char *value)
{
    return gate_add_budget(((struct settings *)settings)->gate, value, true);
}

static int allow_unseen(void *settings, __attribute__((unused)) const char *value)
{
    gate_allow_unseen(((struct settings *)settings)->gate);
    return 0;
}

static const struct option_spec options[] = {
    {"max", 0, "METRIC=VALUE", "A limit; METRIC may be a step's KIND:FIELD. Repeatable", add_max},
    {"max-increase", 0, "METRIC=PERCENT", "A limit on growth over the baseline. Repeatable",
     add_max_increase},
    {"baseline", 0, "FILE", "The trace to compare with", set_baseline},
    {"allow-unseen", 0, NULL, "Pass although memory grew outside the probed allocator", allow_unseen},
    {NULL},
};

static int judge(const struct settings *settings, const struct results *baseline,
                 const struct summary *summary)
{
    signal(SIGPIPE, SIG_IGN);
    return (int)gate_check(stdout, settings->gate, baseline, summary_results(summary));
}

static int check_file(const struct settings *settings, const struct results *baseline, const char *path)
{
    AUTO(analysed_trace_deinit) struct analysed_trace trace = {0};
    if (analysed_trace_load(&trace, path, NULL) < 0)
        return error_report(VERDICT_UNMEASURED);
    return judge(settings, baseline, trace.summary);
}

static int check_recording(const struct settings *settings, const struct results *baseline,
                           struct recording *recording)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(summary_destroy) struct summary *summary = summary_create(NULL);
    struct recording_result result = {0};
    if (recording_run(recording, catalog, summary_consumer(summary), &(struct recording_hooks){.wake_fd = -1},
                      &result) < 0) {
        bool cannot_run = result.exit_status == EXIT_CANNOT_RUN || result.exit_status == EXIT_NOT_FOUND;
        return error_report(cannot_run ? VERDICT_COMMAND_FAILED : VERDICT_UNMEASURED);
    }
    summary_finish(summary);
    int verdict = judge(settings, baseline, summary);
    /* The trace does not hold the status of a command that outlived -d. */
    if (result.exit_status && verdict != VERDICT_COMMAND_FAILED) {
        log_error("the command ended with status %d", result.exit_status);
        return VERDICT_COMMAND_FAILED;
    }
    return verdict;
}

static int run(int argc, char **argv)
{
    AUTO(settings_deinit) struct settings settings = {gate_create()};
    GUARD(recording_destroy) struct recording *recording = recording_create();
    const struct option_group groups[] = {{options, &settings}, recording_options(recording), {NULL}};
    struct operands operands;
    if (command_parse(&check_command, argc, argv, groups, &operands) < 0 ||
        gate_validate(settings.gate, settings.baseline != NULL) < 0)
        return error_report(VERDICT_UNMEASURED);
    bool is_file = operands.word_count && !operands.after_dashes;
    if (operands.word_count > is_file) {
        error_set("check takes one trace, or one command after `--`; a second trace goes after --baseline");
        return error_report(VERDICT_UNMEASURED);
    }
    if (is_file && recording_has_options(recording))
        log_warning("options such as --step and --heap set up a recording, and do nothing to a saved trace");
    if (!is_file && recording_set_target(recording, &operands) < 0) {
        error_set("%s; or give a trace, as in `heapstep check --max peak_bytes=64M " DEFAULT_TRACE "`",
                  error_message());
        return error_report(VERDICT_UNMEASURED);
    }
    AUTO(analysed_trace_deinit) struct analysed_trace trace = {0};
    if (settings.baseline && analysed_trace_load(&trace, settings.baseline, NULL) < 0)
        return error_report(VERDICT_UNMEASURED);
    const struct results *baseline = settings.baseline ? summary_results(trace.summary) : NULL;
    return is_file ? check_file(&settings, baseline, operands.words[0])
                   : check_recording(&settings, baseline, recording);
}

static const struct command check_command = {
    .name = "check",
    .order = 50,
    .summary = "Hold a trace or a command to budgets: exit 0 within, 1 over, 2 unmeasured, 3 command failed",
    .usage =
        "[--baseline FILE] [--max METRIC=VALUE]... [--max-increase METRIC=PERCENT]... (FILE | -- COMMAND...)",
    .examples =
        "  sudo heapstep check --max peak_bytes=64M --max live_bytes=0 -- ./tests\n"
        "  sudo heapstep check --step decode --max decode:allocations=0 --max decode:p99_ns=5ms -- ./bench\n"
        "  heapstep check --baseline main.data --max-increase allocated_bytes=5% branch.data\n"
        "\nMetrics: allocations, allocated_bytes, peak_bytes, live_bytes, growing_bytes,\n"
        "growing_bytes_per_s, runnable_p99_ns, or KIND:FIELD.\n",
    .run = run,
};
REGISTER(commands, check_command);
