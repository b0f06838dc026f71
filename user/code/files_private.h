/* The inside of files.h, which file_plans.c and unwind_rows.c extend. Private to this folder. */
#pragma once

#include "base/table.h"
#include "code/file_plans.h"

struct file {
    struct binary *binary;
    struct binary *naming_binary; /* the naming thread's own */
    module_id module;
    uint64_t identity, inode, last_used;
    unsigned references;
    bool is_preload_library, is_stub;
    bool is_searched_for_moves, may_move_text;
    bool is_searched_for_interpreter;
    struct interpreter *interpreter;

    VECTOR(struct file_plan *) plans;
    struct pad pads[MAX_DOMAINS];
    size_t pads_sought, pad_count;

    bool is_converted_or_queued;
    enum mapping_kind unwinding;
    struct range rows;  /* or its directory of blocks */
    bool lacks_room;    /* for more blocks */
    uint64_t rows_base; /* the address from which the rows count */
};

struct files {
    const struct kernel *kernel;
    struct catalog *catalog;
    struct sideband *sideband;
    VECTOR(struct file *) all;
    struct table identity_by_module;
    char *failure; /* why a mapped file could last not be opened */

    const struct probe *probes[MAX_SITES]; /* by site */

    struct worker *converter;
    size_t conversions; /* begun, and not yet taken in */
    bool has_new_rows, has_seen_very_large;
};

/* Frees the sites and rows of one unused file, by closing it. False if every file is in use. */
bool files_make_room(struct files *files);
