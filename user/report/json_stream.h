/* A JSON document written piece by piece, so that long lists are never in memory. json-c writes the values.
 */
#pragma once

#include <json-c/json.h>
#include <stdio.h>

#include "event/catalog.h"

struct json_stream {
    FILE *out;
    int depth, error;
    bool needs_comma;
};

/* `key` is one of our own, or NULL in an array. `bracket` is one of {[ or ]}. */
void json_stream_open(struct json_stream *stream, const char *key, char bracket);
void json_stream_close(struct json_stream *stream, char bracket);
/* Takes the value; NULL is null. */
void json_stream_put(struct json_stream *stream, const char *key, json_object *value);
/* Fails if something could not be written, unless the reader had just gone away. */
int json_stream_finish(struct json_stream *stream);

json_object *json_text(const char *text);
/* Rounded to a whole number; null for NAN. */
json_object *json_number(double value);
/* To two places; null for NAN. */
json_object *json_decimal(double value);
/* Function names, innermost first. */
json_object *json_stack(const struct catalog *catalog, stack_id stack);

#define JSON_ADD(object, key, value) json_object_object_add(object, key, value)
#define JSON_COUNT(value) json_object_new_uint64(value)
#define JSON_FLAG(value) json_object_new_boolean(value)
/* Null unless it was measured. */
#define JSON_IF(is_measured, value) ((is_measured) ? (value) : NULL)
