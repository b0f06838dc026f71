/* Name and value pairs that say where a profile came from. All zeros is an empty set. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

/* The agent's own, as Pyroscope and Prometheus spell them. */
#define LABEL_HOST "host"
#define LABEL_SERVICE "service_name"
#define LABEL_PROCESS "process"
#define LABEL_UNIT "unit"
#define LABEL_CONTAINER "container_id"
#define LABEL_POD "pod_uid"
#define LABEL_STEP "step"

struct label {
    char *name, *value;
};

struct labels {
    VECTOR(struct label) list; /* sorted by name */
};

void labels_free(struct labels *labels);
/* Replaces an earlier value, and makes this one valid UTF-8. An empty value sets nothing. */
void labels_set(struct labels *labels, const char *name, const char *value);
void labels_merge(struct labels *labels, const struct labels *more);
const char *labels_get(const struct labels *labels, const char *name);
bool labels_equal(const struct labels *left, const struct labels *right);
/* Whether a user may give a label this name. */
int labels_check_name(const char *name);
