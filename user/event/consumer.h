/* What live capture and replay both feed. Embed it, and get back with CONTAINER_OF. */
#pragma once

#include <stddef.h>

#include "base/vector.h"
#include "event/event.h"

/* Any callback may be NULL. A negative errno stops the source. */
struct consumer {
    /* Once, first. Both arguments outlive the events. */
    int (*start)(struct consumer *self, const struct trace_info *info, const struct catalog *catalog);
    /* Every id in the events is already in the catalog. */
    int (*consume)(struct consumer *self, const struct event *events, size_t count);
    /* Live capture only, several times a second: no event older than `time` is still to come. */
    int (*advance)(struct consumer *self, uint64_t time);
};

int consumer_start(struct consumer *consumer, const struct trace_info *info, const struct catalog *catalog);
int consumer_consume(struct consumer *consumer, const struct event *events, size_t count);
int consumer_advance(struct consumer *consumer, uint64_t time);

/* Feeds several consumers, in the order added. The first to fail keeps the call from the rest. */
struct tee {
    struct consumer consumer;
    VECTOR(struct consumer *) outputs;
};

void tee_init(struct tee *tee);
void tee_deinit(struct tee *tee);
void tee_add(struct tee *tee, struct consumer *output);
