/* Which CPython a file holds, and where that version keeps what we read. */
#pragma once

#include "binary/binary.h"
#include "runtimes/python/abi.h"

#define PYTHON_LOOP "_PyEval_EvalFrameDefault"

struct python_build {
    struct python_layout layout; /* its addresses are the file's */
    bool is_free_threaded;
};

static inline struct python_layout python_layout_at(const struct python_build *build, uint64_t bias)
{
    struct python_layout layout = build->layout;
    layout.interpreters += bias;
    layout.loop += bias;
    return layout;
}

bool python_is_in(struct binary *binary);
/* Fails with a clause, such as "is version 3.8 or older", for one whose layout is not known. */
int python_find_build(struct binary *binary, struct python_build *build);
