/* Records a second copy of this program, and reports in KTAP whether the known answers came out. */
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/capability.h"
#include "base/log.h"
#include "base/text.h"
#include "base/version.h"
#include "binary/binary.h"
#include "cli/analysed_trace.h"
#include "cli/recording.h"
#include "kernel/features.h"
#include "selftest/checks.h"
#include "selftest/cues.h"
#include "selftest/workload.h"
#include "trace/writer.h"

#define SELF "/proc/self/exe"
#define WORKLOAD_OPTION "--run-workload"

/* As in the kernel's own selftests. */
enum {
    KSFT_PASS = 0,
    KSFT_FAIL = 1,
    KSFT_SKIP = 4
};

static const struct command selftest_command;

/* A bare initramfs has neither. They go in a namespace of our own, and so away when we exit. */
static void mount_kernel_folders(void)
{
    bool has_proc = access(SELF, F_OK) == 0, has_sys = access("/sys/kernel", F_OK) == 0;
    if ((has_proc && has_sys) || unshare(CLONE_NEWNS) < 0)
        return;
    /* EINVAL: the root is a chroot's, not a mount point, and then we cannot keep the mounts to ourselves. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return;
    if (!has_proc && (mkdir("/proc", 0555) == 0 || errno == EEXIST))
        mount("proc", "/proc", "proc", 0, NULL);
    if (!has_sys && (mkdir("/sys", 0555) == 0 || errno == EEXIST))
        mount("sysfs", "/sys", "sysfs", 0, NULL);
}

static bool has_symbols(void)
{
    AUTO_CLOSE int fd = open(SELF, O_RDONLY | O_CLOEXEC);
    struct binary *self = binary_open(fd, SELF, -1);
    bool found = self && binary_find_symbol(self, SELFTEST_STEP_FUNCTION);
    binary_close(self);
    return found;
}

static int choose_options(struct recording *recording, bool with_symbols, int cue_fd)
{
    /* The parser's results point into these. */
    static char cue_word[16];
    static char *words[] = {"selftest", "--heap=exact", "-F499",         "--preset=none", NULL, "--",
                            SELF,       "selftest",     WORKLOAD_OPTION, cue_word,        NULL};
    words[4] = with_symbols ? "--step=" SELFTEST_STEP_FUNCTION : "--sched=on";
    snprintf(cue_word, sizeof(cue_word), "%d", cue_fd);
    const struct option_group groups[] = {recording_options(recording), {NULL}};
    struct operands operands;
    TRY(command_parse(&selftest_command, ARRAY_SIZE(words) - 1, words, groups, &operands));
    return recording_set_target(recording, &operands);
}

/* On a console, the recording's `Attached` line then reads as a comment. */
static int start_comment(void *context)
{
    (void)context;
    fputs("# ", stderr);
    return 0;
}

static int record_workload(const char *path, bool with_symbols)
{
    GUARD(catalog_destroy) struct catalog *catalog = catalog_create();
    GUARD(recording_destroy) struct recording *recording = recording_create();
    AUTO(selftest_cues_deinit) struct selftest_cues cues;
    TRY(selftest_cues_init(&cues, catalog));
    TRY(choose_options(recording, with_symbols, cues.pipe[0]));
    GUARD(output_file_destroy) struct output_file *output = output_file_open(path, OUTPUT_REPLACE);
    if (!output)
        return -EIO;
    GUARD(trace_writer_destroy) struct trace_writer *writer = trace_writer_create(output);
    AUTO(tee_deinit) struct tee tee;
    tee_init(&tee);
    tee_add(&tee, trace_writer_consumer(writer));
    tee_add(&tee, &cues.consumer);
    const struct recording_hooks hooks = {.attached = start_comment, .wake_fd = -1};
    struct recording_result result;
    TRY(recording_run(recording, catalog, &tee.consumer, &hooks, &result));
    if (result.exit_status)
        return fail(-ECHILD, "the workload exited with status %d", result.exit_status);
    return trace_writer_finish(writer);
}

/* The trace goes through a file in memory, as no disk may be there to write to. */
static int measure(struct analysed_trace *trace, bool with_symbols)
{
    AUTO_CLOSE int file = memfd_create("selftest", MFD_CLOEXEC);
    if (file < 0)
        return fail_errno("cannot make a file in memory");
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", file);
    /* The workload runs as we do: whoever called sudo may have no right to this binary. */
    unsetenv("SUDO_UID");
    TRY(record_workload(path, with_symbols));
    return analysed_trace_load(trace, path, NULL);
}

/* On one line, whatever it holds. */
static void print_error(const char *before)
{
    AUTO_FREE char *message = text_printable(error_message());
    printf("%s%s\n", before, message);
}

static int run_checks(const struct results *results, bool with_symbols)
{
    int count = 0, failed = 0, skipped = 0;
    while (selftest_checks[count].name)
        count++;
    printf("1..%d\n", count);
    if (results->quality.coverage->gaps)
        puts("# The workload was not held until all of its probes were in place; see `heapstep doctor`.");
    for (int number = 1; number <= count; number++) {
        const struct selftest_check *check = &selftest_checks[number - 1];
        bool skips = check->needs_symbols && !with_symbols, fails = !skips && check->run(results) < 0;
        if (fails)
            print_error("# ");
        printf("%sok %d %s%s\n", fails ? "not " : "", number, check->name,
               skips ? " # SKIP this binary is stripped" : "");
        failed += fails;
        skipped += skips;
    }
    printf("# Totals: pass:%d fail:%d xfail:0 xpass:0 skip:%d error:0\n", count - failed - skipped, failed,
           skipped);
    return failed ? KSFT_FAIL : KSFT_PASS;
}

static int check_requirements(void)
{
    TRY(features_check_all());
    if (features_uprobe_style() == UPROBES_CLASSIC && !capability_is_held(CAP_SYS_ADMIN))
        return fail(-EPERM, "uprobes need CAP_SYS_ADMIN on this kernel; run heapstep with sudo");
    return 0;
}

static int be_verbose(void *settings, const char *value)
{
    (void)settings;
    (void)value;
    log_set_level(LOG_VERBOSE);
    return 0;
}

static int run(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], WORKLOAD_OPTION) == 0)
        selftest_workload_run((int)strtol(argv[2], NULL, 10));
    static const struct option_spec options[] = {
        {"verbose", 'v', NULL, "Show what libbpf and the verifier say", be_verbose}, {NULL}};
    struct operands operands;
    if (command_parse(&selftest_command, argc, argv, (struct option_group[]){{options}, {NULL}}, &operands) <
        0)
        return error_report(2);
    if (operands.word_count || operands.after_dashes) {
        log_error("selftest takes no arguments");
        return 2;
    }
    mount_kernel_folders();
    struct utsname system;
    uname(&system);
    printf("KTAP version 1\n# heapstep " HEAPSTEP_VERSION " on Linux %s, %s\n", system.release,
           system.machine);
    if (check_requirements() < 0) {
        print_error("1..0 # SKIP ");
        return KSFT_SKIP;
    }
    printf("# uprobes: %s\n", uprobe_style_names[features_uprobe_style()]);
    fflush(stdout);
    bool with_symbols = has_symbols();
    AUTO(analysed_trace_deinit) struct analysed_trace trace = {0};
    if (measure(&trace, with_symbols) == 0)
        return run_checks(summary_results(trace.summary), with_symbols);
    print_error("1..1\n# ");
    printf("not ok 1 %s\n", selftest_checks[0].name);
    return KSFT_FAIL;
}

static const struct command selftest_command = {
    .name = "selftest",
    .order = 100,
    .summary = "Check known answers on the running kernel; prints KTAP, and exits 0, 1, or 4 if skipped",
    .usage = "[-v]",
    .examples = "  sudo heapstep selftest\n",
    .run = run,
};
REGISTER(commands, selftest_command);
