#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/recording.h"
#include "export/export.h"
#include "figures/number_text.h"
#include "kernel/features.h"
#include "report/report.h"
#include "trace/writer.h"

#define DEFAULT_TRACE "heapstep.data"
#define STATUS_EVERY_NS (250 * NS_PER_MS)

struct record_job {
    const char *path;
    struct export_list exports;
    struct output_file *output;
    struct trace_writer *writer;
    struct summary *summary;
    struct tee tee;
    bool shows_status;
    uint64_t start, last_status;
    uint32_t flaws_told;
};

static void job_deinit(struct record_job *job)
{
    tee_deinit(&job->tee);
    summary_destroy(job->summary);
    trace_writer_destroy(job->writer);
    output_file_destroy(job->output);
    export_list_free(&job->exports);
}

static int set_output(void *job, const char *path)
{
    ((struct record_job *)job)->path = path;
    return 0;
}

static int add_export(void *job, const char *request)
{
    return export_list_parse(&((struct record_job *)job)->exports, request);
}

static int on_attached(void *context)
{
    struct record_job *job = context;
    job->start = job->last_status = clock_now_ns();
    return output_file_commit(job->output);
}

/* Nobody should record for an hour before hearing that a step cannot be measured. */
static void tell_of_step_flaws(struct record_job *job)
{
    const struct results *results = summary_results(job->summary);
    const struct trace_coverage *coverage = results->quality.coverage;
    for (; job->flaws_told < coverage->flaw_count; job->flaws_told++) {
        if (job->shows_status)
            fputs("\r\033[K", stderr);
        log_warning("%s", catalog_string(results->catalog, coverage->flaws[job->flaws_told].text));
    }
}

static void show_status(struct record_job *job, uint64_t now)
{
    summary_refresh(job->summary);
    const struct results *results = summary_results(job->summary);
    struct figure_coverage heap = coverage_of(results, SIGNAL_HEAP);
    AUTO_FREE char *part = coverage_text(&heap);
    fprintf(stderr, "\r%s  %s allocations  %s live%s%.16s  %s lost  %s written\033[K",
            DURATION(now - job->start), FIGURE(UNIT_COUNT, figure_allocations(heap, &results->heap.totals)),
            ESTIMATE(figure_live_bytes(heap, &results->heap.totals)), part ? " " : "",
            !part                       ? ""
            : heap.extent.processes > 1 ? "in part"
                                        : part,
            COUNT(coverage_lost_events(results->quality.coverage)), SIZE(trace_writer_size(job->writer)));
}

static int on_tick(void *context)
{
    struct record_job *job = context;
    uint64_t now = clock_now_ns();
    tell_of_step_flaws(job);
    if (job->shows_status && now - job->last_status >= STATUS_EVERY_NS) {
        job->last_status = now;
        show_status(job, now);
    }
    return 0;
}

static int on_finished(void *context)
{
    struct record_job *job = context;
    if (job->shows_status)
        fputs("\r\033[K", stderr);
    TRY(trace_writer_finish(job->writer));
    TRY(summary_finish(job->summary));
    int result = export_list_write_recorded(&job->exports, job->output);
    AUTO_FREE char *failure = xstrdup(error_message());
    if (log_level() != LOG_QUIET) {
        fputc('\n', stderr);
        report_summary(stderr, job->summary);
        fputc('\n', stderr);
    }
    bool is_default = strcmp(job->path, DEFAULT_TRACE) == 0;
    if (output_file_is_regular(job->output))
        log_info("Saved %s. Next: heapstep report %s%s--view %s", job->path, is_default ? "" : job->path,
                 is_default ? "" : " ", report_next_view(job->summary));
    return result < 0 ? fail(result, "%s", failure) : 0;
}

static int prepare(struct record_job *job, const struct recording *recording)
{
    /* First, since a forgotten sudo also makes an earlier trace unwritable. */
    TRY(features_check_privileges());
    job->output = output_file_open(job->path, OUTPUT_KEEP_OLD);
    if (!job->output)
        return -EIO;
    TRY(export_list_open(&job->exports, job->output));
    bool takes_stdout = strcmp(job->path, "-") == 0;
    vector_for_each(request, &job->exports.requests)
        takes_stdout |= strcmp(request->path, "-") == 0;
    if (takes_stdout && recording_is_command(recording))
        return fail(-EINVAL,
                    "standard output belongs to the command; write the trace and its exports to files");
    job->writer = trace_writer_create(job->output);
    job->summary = summary_create(NULL);
    tee_init(&job->tee);
    tee_add(&job->tee, trace_writer_consumer(job->writer));
    tee_add(&job->tee, summary_consumer(job->summary));
    /* A command has the terminal to itself. */
    job->shows_status =
        !recording_is_command(recording) && log_level() == LOG_NORMAL && isatty(STDERR_FILENO);
    return 0;
}

static int run(int argc, char **argv);

static const struct command record_command = {
    .name = "record",
    .order = 10,
    .summary = "Trace until Ctrl-C, -d or the target's exit; save the trace and print a summary",
    .usage = "[OPTIONS] (-p PID | --cgroup PATH | -- COMMAND...)",
    .examples =
        "  sudo heapstep -p $(pidof redis-server) -d 10s\n"
        "  sudo heapstep --step handle_request -- ./server --port 8080\n"
        "  sudo heapstep --step sqlite3_step --export step-stats=steps.pb -- sqlite3 app.db 'select 1'\n",
    .run = run,
};

static int run(int argc, char **argv)
{
    static const struct option_spec options[] = {
        {"output", 'o', "FILE", "The trace (" DEFAULT_TRACE "); an existing one becomes FILE.old",
         set_output},
        {"export", 0, "FORMAT=PATH", "Also write this export; repeatable", add_export},
        {NULL},
    };
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(recording_destroy) struct recording *recording = recording_create();
    AUTO(job_deinit) struct record_job job = {.path = DEFAULT_TRACE};
    const struct option_group groups[] = {recording_options(recording), {options, &job}, {NULL}};
    struct operands operands;
    if (command_parse(&record_command, argc, argv, groups, &operands) < 0 ||
        recording_set_target(recording, &operands) < 0 || prepare(&job, recording) < 0)
        return error_report(EXIT_OWN_FAILURE);
    const struct recording_hooks hooks = {
        .attached = on_attached, .tick = on_tick, .finished = on_finished, .context = &job, .wake_fd = -1};
    struct recording_result result;
    if (recording_run(recording, catalog, &job.tee.consumer, &hooks, &result) < 0)
        return error_report(result.exit_status);
    return result.exit_status;
}

REGISTER(commands, record_command);
