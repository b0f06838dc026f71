#include "event/budget_advice.h"

#include "base/memory.h"

/*
 * Past this cost, the program's own time is a small difference of large numbers. The governor's next estimate
 * may then be many times its last, so no finite margin is sure to be enough.
 */
#define STEADY_PERCENT 60

char *budget_advice_subject(const struct event *event, const struct catalog *catalog)
{
    switch ((enum budget_cut)event->over_budget.cut) {
    case CUT_EXACT_HEAP:
        return xstrdup("exact heap tracing");
    case CUT_HEAP:
        return xstrdup("heap tracing");
    case CUT_WAIT_STACKS:
        return xstrdup("the stacks of waits");
    case CUT_SCHED:
        return xstrdup("scheduler tracing");
    case CUT_REGIONS:
        return xstrdup("the probes on mmap and brk");
    case CUT_LOADER:
        return xstrdup("the probes on the loader and on catch");
    case CUT_INTERVAL:
        return xstrdup("a part of the heap's samples");
    case CUT_UPROBES:
        return xstrdup("the uprobes on the allocator");
    case CUT_STEPS:
        break;
    }
    return xasprintf("the steps of %s", catalog_string(catalog, event->over_budget.source));
}

char *budget_advice_remedy(const char *setting, uint32_t cost_percent)
{
    /* Twice the cost leaves room for a busier moment. */
    if (cost_percent <= STEADY_PERCENT)
        return xasprintf("%s=%u%% keeps that, and slows the program by about %u%%", setting,
                         (2 * cost_percent + 9) / 10 * 10, cost_percent);
    if (cost_percent <= 200)
        return xasprintf("%s=%d%% keeps that, and slows the program by about %u%%", setting,
                         BUDGET_NO_LIMIT_PERCENT, cost_percent);
    return xasprintf("%s=%d%% keeps that, but makes the program several times slower, or worse", setting,
                     BUDGET_NO_LIMIT_PERCENT);
}
