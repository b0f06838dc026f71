/* Stores a stream of events, and the catalog as it grows, as a trace. See docs/trace-format.md. */
#pragma once

#include "base/output_file.h"
#include "event/consumer.h"

struct trace_writer;

/* Borrows the output, which the caller commits once the run has really started. */
struct trace_writer *trace_writer_create(struct output_file *output);
void trace_writer_destroy(struct trace_writer *writer);
DEFINE_GUARD(struct trace_writer *, trace_writer_destroy)

/* After one failed write every call fails, and the file stays readable up to there. */
struct consumer *trace_writer_consumer(struct trace_writer *writer);
/* Writes what is still held, while the catalog is alive. The trace is whole if EVENT_END came. */
int trace_writer_finish(struct trace_writer *writer);
uint64_t trace_writer_size(const struct trace_writer *writer);
