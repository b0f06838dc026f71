#include "cli/filter_options.h"

#include "base/guard.h"
#include "base/units.h"

static int add_pids(void *settings, const char *value)
{
    struct filter *filter = settings;
    size_t before = filter->pids.count;
    AUTO_FREE char *list = xstrdup(value);
    for (char *rest, *word = strtok_r(list, ", \n", &rest); word; word = strtok_r(NULL, ", \n", &rest)) {
        uint64_t pid;
        TRY(parse_count(word, 1, INT32_MAX, &pid));
        vector_push(&filter->pids, (uint32_t)pid);
    }
    return filter->pids.count > before ? 0 : fail(-EINVAL, "no pid was given");
}

static int add_thread(void *settings, const char *value)
{
    vector_push(&((struct filter *)settings)->threads, xstrdup(value));
    return 0;
}

static int add_step(void *settings, const char *value)
{
    vector_push(&((struct filter *)settings)->steps, xstrdup(value));
    return 0;
}

static int set_domain(void *settings, const char *value)
{
    struct filter *filter = settings;
    if (filter->domain)
        return fail(-EINVAL, "give only one; a domain may lie inside another, so they are never added up");
    filter->domain = xstrdup(value);
    return 0;
}

static int check_window(const struct filter *filter)
{
    if (filter->until && filter->since >= filter->until)
        return fail(-EINVAL, "--since must come before --until; both count from the trace's start");
    return 0;
}

static int set_since(void *settings, const char *value)
{
    struct filter *filter = settings;
    TRY(parse_duration(value, &filter->since));
    return check_window(filter);
}

static int set_until(void *settings, const char *value)
{
    struct filter *filter = settings;
    TRY(parse_duration(value, &filter->until));
    return filter->until ? check_window(filter)
                         : fail(-EINVAL, "nothing happens before 0; give a later time");
}

struct option_group filter_options(struct filter *filter)
{
    static const struct option_spec options[] = {
        {"pid", 0, "PID[,PID]", "Only these processes", add_pids},
        {"thread", 0, "TID|NAME", "Only this thread; a name may be a glob. Repeatable", add_thread},
        {"step", 0, "KIND", "Only work in this kind of step; may be a glob. Repeatable", add_step},
        {"domain", 0, "NAME", "Show this allocator's blocks in place of the heap's", set_domain},
        {"since", 0, "TIME", "Only from this long after the trace's start", set_since},
        {"until", 0, "TIME", "Only up to this long after the trace's start", set_until},
        {NULL},
    };
    return (struct option_group){options, filter};
}
