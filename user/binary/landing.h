/* Generates the code at which a patched function lands. abi/hooks.h explains its part. */
#pragma once

#include "abi/hooks.h"
#include "binary/spare_code.h"

enum {
    LANDING_MAX_SIZE = 640,
    NO_ARGUMENT = -1
};

/* Addresses in the stub. */
struct landing_links {
    uint64_t enter, leave, counters, masks, cell_mask;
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

struct machine_code {
    uint8_t bytes[LANDING_MAX_SIZE];
    size_t size; /* 0 if something that it refers to is out of reach */
};

struct machine_code landing_generate(const struct landing_request *request);
struct machine_code landing_generate_jump(uint64_t from, uint64_t to);
struct machine_code landing_generate_pad(void);
