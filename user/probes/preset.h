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
};

DECLARE_REGISTRY(struct preset, presets);
