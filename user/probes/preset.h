/* A runtime whose steps heapstep knows. Each is one file, preset_NAME.c, that ends with REGISTER(presets,
 * ...). */
#pragma once

#include "base/registry.h"
#include "probes/planner.h"

struct preset {
    const char *name;
    const char *summary;
    bool is_on_request_only; /* otherwise it applies wherever it is found, unless --preset is given */
    bool (*is_in)(struct binary *binary);
    void (*plan)(struct planner *planner); /* called only for a file that it is in */
    /* Optional: a constant that gives the runtime away in a stripped program, and what to do then. */
    const char *telltale, *advice_if_stripped;
};

DECLARE_REGISTRY(struct preset, presets);
