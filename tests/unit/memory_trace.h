/* Traces in memory, for the tests of the file format and of exports. */
#pragma once

#include "trace/reader.h"
#include "trace/writer.h"

struct memory_trace {
    int fd;
    struct output_file *output;
    struct trace_writer *writer;
    struct consumer *consumer;
};

/* An empty file in memory, and a path that leads to it. The caller frees the path. */
int memory_file_create(char **path);
/* The caller frees it. */
uint8_t *memory_file_contents(int fd, size_t *size);

/* Starts a writer. Feed `consumer`, then call trace_writer_finish(). */
struct memory_trace memory_trace_start(const struct trace_info *info, const struct catalog *catalog);
void memory_trace_free(struct memory_trace *trace);

/* Keeps a copy of every event. */
struct collector {
    struct consumer consumer;
    VECTOR(struct event) events;
};

void collector_init(struct collector *collector);
void collector_free(struct collector *collector);
