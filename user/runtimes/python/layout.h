/* Which CPython a file holds, and where that version keeps what we read. */
#pragma once

#include "binary/binary.h"
#include "runtimes/python/abi.h"

#define PYTHON_LOOP "_PyEval_EvalFrameDefault"

struct python_build {
    struct python_layout layout; /* its addresses are the file's */
    bool is_free_threaded;
};

bool python_is_in(struct binary *binary);
/* Fails with a clause, such as "is version 3.8 or older", for one whose layout is not known. */
int python_find_build(struct binary *binary, struct python_build *build);
