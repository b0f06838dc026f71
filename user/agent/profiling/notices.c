#include "agent/profiling/notices.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/text.h"

/* A target chooses its name, and could otherwise start a line of the log with it. */
static char *identify(const struct target *target, const struct catalog *catalog)
{
    AUTO_FREE char *text =
        xasprintf("service %s: %s (pid %u)", labels_get(&target->series->labels, LABEL_SERVICE),
                  catalog_string(catalog, target->process->name), target->process->pid);
    return text_printable(text);
}

/* How much the probes would have cost is not known, so the only value that is sure to work is no limit. */
static void log_drop(const struct target *target, const struct catalog *catalog, const char *what,
                     const char *cheaper_way)
{
    AUTO_FREE char *who = identify(target, catalog);
    log_warning(
        "%s: dropped %s, to stay within " BUDGET_KEY " = %g%%. To measure that again, %sset " BUDGET_KEY
        " = 1000000%% in [rule %s] and reload, which lifts the limit and can make the service several "
        "times slower.",
        who, what, target->rule->max_overhead, cheaper_way, target->rule->section.name);
}

void notice_drop(const struct target *target, const struct catalog *catalog,
                 const struct coverage_change *change)
{
    if (change->signal == TRACED_HEAP) {
        log_drop(
            target, catalog, "the heap",
            "start it with LD_PRELOAD=libheapstep-preload.so, which is cheap and never dropped, but takes "
            "a restart and a dynamically linked program; or ");
    } else if (change->signal == TRACED_STEPS) {
        AUTO_FREE char *what = xasprintf("the steps of %s", catalog_string(catalog, change->source));
        log_drop(target, catalog, what,
                 "make a step of something that runs less often, with less detail; or ");
    } else {
        log_drop(target, catalog, "scheduler waits", "");
    }
}

void notice_wait_stacks_drop(const struct target *target, const struct catalog *catalog)
{
    log_drop(target, catalog, "the stacks of its waits", "");
}

void notice_exit(const struct target *target, const struct catalog *catalog)
{
    static const int violent[] = {SIGKILL, SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    int status = (int)target->process->status;
    for (size_t i = 0; WIFSIGNALED(status) && i < ARRAY_SIZE(violent); i++) {
        if (WTERMSIG(status) != violent[i])
            continue;
        AUTO_FREE char *who = identify(target, catalog);
        if (target->process->was_oom_killed)
            log_warning("%s was killed by the OOM killer.", who);
        else
            log_warning("%s was killed by SIG%s.", who, sigabbrev_np(violent[i]));
    }
}

char *notice_reword(const char *warning)
{
    /* An option comes before any other that it starts with. */
    static const struct {
        const char *option, *key;
    } words[] = {{"--heap preload", "a restart with LD_PRELOAD=libheapstep-preload.so"},
                 {"--heap sampled", "`heap = sampled`"},
                 {"--heap off", "`heap = off`"},
                 {"--allocator standard", "`allocator = standard`"},
                 {"--allocator", "`allocator`"},
                 {"--step-name", "`step_name`"},
                 {"--step-scope", "`step_scope`"},
                 {"--step", "`step`"},
                 {"--preset", "`preset`"}};
    char *text = xstrdup(warning);
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        for (const char *at; (at = strstr(text, words[i].option));) {
            AUTO_FREE char *old = text;
            text = xasprintf("%.*s%s%s", (int)(at - old), old, words[i].key, at + strlen(words[i].option));
        }
    }
    return text;
}
