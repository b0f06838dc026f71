/* Whether a trace proves a figure: that nothing which it did not see could have made the figure larger. */
#pragma once

#include "report/gate/limit.h"
#include "report/text/page.h"

struct proof {
    struct figure figure;
    double seen;       /* the most that is known to have happened, or NAN if nothing is */
    const char *doubt; /* why the truth may be more than the figure and its error, or NULL */
};

/* The doubt lasts as long as the page. With `allow_unseen`, growth outside the probed allocator is none. */
struct proof proof_of(struct page *page, const struct results *results, const struct limit *budget,
                      bool allow_unseen);
