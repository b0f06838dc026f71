/* Whether an exception can leave a function. One that meets a return probe on its way ends the program. */
#pragma once

#include "binary/binary.h"

enum throwing {
    THROWING_NO_SIGN,
    THROWING_BY_CALLBACK, /* it calls, within a few frames, code that cannot be seen and might throw */
    THROWING_SEEN,        /* a throw can be reached from it */
};

/* Follows its calls through this file, but not those that its unwind information lets no exception out of. */
enum throwing throwing_of(struct binary *binary, const struct symbol *function);
