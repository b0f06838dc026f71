/*
 * A view is one answer that `heapstep report --view` can give. Each is one file in views/ that ends with
 * REGISTER(views, ...). The option's choices and its help, the hint after a recording and the view's own part
 * of the JSON report all come from that.
 */
#pragma once

#include "base/registry.h"
#include "summary/results.h"

struct json_stream;
struct page;

/* After a recording, heapstep suggests the view with the strongest reason. These go from weak to strong. */
enum view_hint {
    HINT_NONE,
    HINT_LAST_RESORT,
    HINT_HAS_FIGURES,
    HINT_GROWTH,
    HINT_MISSING_MEMORY, /* it shows memory that the heap's figures leave out */
    HINT_SLOW_STEPS,
    HINT_RUNTIME, /* it is made for a runtime that the target uses */
    HINT_FRAGMENTATION
};

struct report_view {
    const char *name;
    int order; /* its place in the help; the first is the default */
    /* Prints what goes between the title and the warnings. */
    void (*print)(struct page *page);

    /* The rest may be left out. */
    size_t most_warnings; /* 0 shows them all */
    enum view_hint (*hint)(const struct results *results);
    /* Adds keys of its own at the end of the JSON report. */
    void (*put_json)(struct json_stream *stream, const struct results *results);
};

DECLARE_REGISTRY(struct report_view, views);

/* The view after `previous` in the help, the first after NULL, or NULL after the last. */
const struct report_view *report_view_after(const struct report_view *previous);
/* For an unknown name, NULL, with a message that lists the views. */
const struct report_view *report_view_find(const char *name);
/* Their names, as a phrase for the help. The caller frees it. */
char *report_views_help(void);
