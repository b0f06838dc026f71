/* Profiles as bytes, for each kind of destination. */
#pragma once

#include "agent/profile.h"

struct encoded {
    uint8_t *bytes; /* the caller frees them */
    size_t size;
    size_t plain_size; /* uncompressed, which is what receivers limit */
};

/* Gzipped. With `with_labels`, each sample carries the profile's labels too. */
int encode_pprof(const struct batch *batch, const struct profile *profile, bool with_labels,
                 struct encoded *out);

struct protocol {
    const char *path, *content_type;
    bool is_gzipped;
    size_t most_samples; /* in one profile */
    unsigned most_age_s; /* older requests would be refused; 0: no limit */
    int (*encode)(const struct batch *batch, const struct profile *profiles, size_t count,
                  struct encoded *out);
    bool (*is_retryable)(long status);
    /* Returns how many profiles a successful reply turned down, and sets `reason` if the body gives one. */
    uint64_t (*read_reply)(const uint8_t *body, size_t size, bool is_success, char **reason);
};

extern const struct protocol otlp_protocol, pyroscope_protocol;
