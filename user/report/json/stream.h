/*
 * A JSON document that is written piece by piece, so that its long lists are never in memory. json-c writes
 * the values. The stream remembers the first write that failed, so its users need check only the finish.
 */
#pragma once

#include <json-c/json.h>
#include <stdio.h>

struct json_stream;

/* Opens the outermost object. */
struct json_stream *json_stream_start(FILE *out);
/* Closes it and frees the stream. Fails if a write did, unless the reader had just gone away. */
int json_stream_finish(struct json_stream *stream);

/* `key` is not escaped, so it must be our own; in an array it is NULL. `bracket` is one of {[ or ]}. */
void json_stream_open(struct json_stream *stream, const char *key, char bracket);
void json_stream_close(struct json_stream *stream, char bracket);
/* Takes the value; NULL is null. */
void json_stream_put(struct json_stream *stream, const char *key, json_object *value);
/* Takes the object, and puts each of its members into the one that is open. */
void json_stream_put_members(struct json_stream *stream, json_object *object);
