/*
 * Replays a trace, which it does not trust. What a consumer gets has been checked: ids are in the catalog,
 * enums are in range, times never go back, and start_epoch_ns + time fits in an int64_t. Sizes, addresses
 * and counters can be anything, and events need not pair up.
 */
#pragma once

#include "event/consumer.h"

struct trace_reader;

/* `-` is standard input. Refuses what is not a trace, or is of a newer format. */
struct trace_reader *trace_reader_open(const char *path);
/* The same for an open file, which it borrows and reads from the start. `name` is for messages. */
struct trace_reader *trace_reader_open_fd(int fd, const char *name);
void trace_reader_destroy(struct trace_reader *reader);
DEFINE_GUARD(struct trace_reader *, trace_reader_destroy)

/* Both live as long as the reader. The catalog grows during the first replay. */
const struct trace_info *trace_reader_info(const struct trace_reader *reader);
const struct catalog *trace_reader_catalog(const struct trace_reader *reader);
int trace_reader_fd(const struct trace_reader *reader);

/* A quick first pass, for those who need every name before the first event. */
int trace_reader_load_catalog(struct trace_reader *reader);
/*
 * Starts the consumer and feeds it, showing progress on a terminal if that takes long. Each call gives the
 * same events, even if the file is still growing. Damage is no failure: the events stop there, and an
 * EVENT_WARNING that explains it takes the place of EVENT_END. So only a whole trace has an EVENT_END.
 */
int trace_reader_replay(struct trace_reader *reader, struct consumer *consumer);
/* After a replay: the text of that warning, or NULL if the trace is whole. */
const char *trace_reader_damage(const struct trace_reader *reader);
