/* The inside of a probe_request, for the planning code. */
#pragma once

#include "runtimes/runtime.h"

struct preset_choice {
    const struct runtime *runtime;
    char *option; /* "--preset NAME" */
    bool is_asked_for, has_choice;
    int choice; /* of the runtime's own option */
};

struct probe_request {
    VECTOR(struct step_spec) steps;
    VECTOR(struct allocator_spec) allocators;
    bool keeps_standard_allocators;
    bool has_preset_option;
    bool allows_hooks;
    /* Every known preset. Their groups come first, in this order; then those of the steps. */
    VECTOR(struct preset_choice) presets;
};

bool probe_request_wants_preset(const struct probe_request *request, const struct preset_choice *choice);
/* The number of a wanted runtime's domain. It is MAX_DOMAINS if --allocator has left no room for it. */
unsigned probe_request_runtime_domain(const struct probe_request *request, const struct runtime *runtime);
/* The number of the domain that the spec's functions belong to. */
unsigned probe_request_domain_of(const struct probe_request *request, const struct allocator_spec *spec);
