/*
 * A file that heapstep writes, often as root in somebody else's folder. It is always a new file, of mode
 * 0600 and owned by whoever called sudo, and has no name until it is committed. So no existing file is ever
 * written to, and a run that fails early loses nothing. `-`, devices and FIFOs are written in place.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "base/guard.h"

enum output_policy {
    OUTPUT_REPLACE,
    OUTPUT_KEEP_OLD /* the file that had the name becomes NAME.old */
};

struct output_file;

/* Makes every check, and changes nothing that can be seen. Like a shell, it waits for a FIFO's reader. */
struct output_file *output_file_open(const char *path, enum output_policy policy);
/* Discards the file unless it was committed. */
void output_file_destroy(struct output_file *file);
DEFINE_GUARD(struct output_file *, output_file_destroy)

/* Gives the file its name, once. Writing may go on afterwards. */
int output_file_commit(struct output_file *file);
/* Flushes the stream and, if every write succeeded, commits. */
int output_file_finish(struct output_file *file);

/* Write through the stream or through output_file_write(), not both. */
FILE *output_file_stream(struct output_file *file);
int output_file_write(struct output_file *file, const void *bytes, size_t size);

/* As the user gave it, or "standard output". */
const char *output_file_name(const struct output_file *file);
int output_file_fd(const struct output_file *file);
/* Whether it is a new file of ours, which can be read back through its descriptor. */
bool output_file_is_regular(const struct output_file *file);
/* Whether committing it would replace, or writing to it would change, the file open as `fd`. */
bool output_file_overwrites(const struct output_file *file, int fd);
/* Whether the two have the same destination. */
bool output_file_collides(const struct output_file *file, const struct output_file *other);
