/* One HTTP connection to a receiver. */
#pragma once

#include "agent/config.h"
#include "agent/encode.h"

enum push_verdict {
    PUSH_ACCEPTED,
    PUSH_REFUSED, /* for good */
    PUSH_RETRY
};

struct push_result {
    enum push_verdict verdict;
    uint64_t rejected_profiles; /* ACCEPTED: of a partial success */
    uint64_t retry_after_ns;    /* RETRY: what the receiver asked for, or 0 */
    char problem[512];          /* empty if there was none; free of credentials */
};

struct push;

struct push *push_create(const struct destination_config *config, const struct protocol *protocol);
void push_destroy(struct push *push);

/* Reads the credentials anew each time, so they can be replaced at any moment. */
struct push_result push_send(struct push *push, const void *body, size_t size);
/* From any thread: makes this and every later push_send() give up at once. */
void push_cancel(struct push *push);
