/* Generates the code at which a patched function or marker lands. abi/hooks.h explains its part. */
#pragma once

#include "abi/hook_markers.h"
#include "binary/spare_code.h"

enum {
    LANDING_MAX_SIZE = 640,
    NO_ARGUMENT = -1,
    MARKER_LANDING_SIZE = 96,
    /* A marker is a no-op of one byte, on which its probe is, and a long one, which is patched. */
    MARKER_PATCH_OFFSET = 1,
    MARKER_SIZE = 11
};

/* Addresses in the stub. */
struct landing_links {
    uint64_t enter, leave, marker, counters, masks, cell_mask;
    uint32_t cell_factor;
};

/* What a landing must know of its function, wherever that is mapped. */
struct hookable_function {
    struct hook_sites sites;
    struct hook_function description; /* without the addresses */
    /* Which of the first six arguments these are. If they are anything else, each call enters the stub. */
    bool has_plain_arguments;
    int size, count, block;
    /* Nothing is known of it, so its callers may count on every register, and give it more arguments. */
    bool is_custom;
};

struct landing_request {
    const struct hookable_function *function;
    const struct hook_site *site;
    uint64_t entry, address; /* of the function and of the landing, in the process */
    struct pad pad;          /* likewise */
    const struct landing_links *links;
};

struct hookable_marker {
    struct hook_marker_site description;
    int registers[HOOK_MARKER_VALUES]; /* or NO_ARGUMENT */
};

struct machine_code {
    uint8_t bytes[LANDING_MAX_SIZE];
    size_t size;    /* 0 if something that it refers to is out of reach */
    size_t site_at; /* of a marker's `site`, which may differ in a landing that is otherwise the same; or 0 */
};

struct machine_code landing_generate(const struct landing_request *request);
/* The marker has the addresses that it has in the process. */
struct machine_code landing_generate_marker(const struct hookable_marker *marker, uint64_t address,
                                            const struct landing_links *links);
struct machine_code landing_generate_jump(uint64_t from, uint64_t to);
struct machine_code landing_generate_pad(void);
