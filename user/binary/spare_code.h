/* Bytes among an x86-64 file's code that never run, and that hooks can put to use. */
#pragma once

#include "binary/hook_sites.h"

enum {
    PAD_SIZE = 8,
    PAD_CALL_SIZE = 4,
    PAD_LEAST_FRAME = 176
};

/* Padding after a jump, inside a function with a frame. abi/hooks.h tells what it is for. */
struct pad {
    uint64_t address;
    int32_t frame_size; /* with the return address */
    bool has_frame_pointer;
    uint8_t saved_at[HOOK_REGISTERS]; /* how far below the frame's top an unwinder looks for each; or 0 */
};

/* Returns how many it has found. They are the same every time. */
size_t spare_code_find_pads(struct binary *binary, struct pad *pads, size_t count);
/* The address of `size` bytes between the end of the code and the end of its last page; or 0. */
uint64_t spare_code_find_slack(const struct binary *binary, size_t size);
