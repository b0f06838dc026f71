/* The inside of a probe_request, for the planning code. */
#pragma once

#include "probes/preset.h"

struct preset_choice {
    const struct preset *preset;
    char *option; /* "--preset NAME" */
    bool is_asked_for;
};

struct probe_request {
    VECTOR(struct step_spec) steps;
    VECTOR(struct allocator_spec) allocators;
    bool keeps_standard_allocators;
    bool has_preset_option;
    /* Every known preset. Their groups come first, in this order; then those of the steps. */
    VECTOR(struct preset_choice) presets;
};
