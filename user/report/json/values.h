/* The values and groups of keys that recur in the JSON of `report` and `diff`. In json-c, NULL is null. */
#pragma once

#include "figures/figure.h"
#include "report/json/stream.h"

#define JSON_ADD(object, key, value) json_object_object_add(object, key, value)
#define JSON_COUNT(value) json_object_new_uint64(value)
#define JSON_FLAG(value) json_object_new_boolean(value)
/* Null unless it was measured. */
#define JSON_IF(is_measured, value) ((is_measured) ? (value) : NULL)

json_object *json_text(const char *text);
json_object *json_string_id(const struct results *results, string_id id);
/* Rounded to a whole number; null for NAN. */
json_object *json_number(double value);
json_object *json_figure(struct figure figure);
/* To two places; null for NAN. */
json_object *json_decimal(double value);
/* Function names, innermost first. */
json_object *json_stack(const struct catalog *catalog, stack_id stack);
/* An object that starts with a stack, and with the innermost line of the user's own code in it. */
json_object *json_site(const struct results *results, stack_id stack);

/* An estimate also gets KEY_error. */
void json_add_figure(json_object *object, const char *key, struct figure figure);
/* If the object's figures of this signal cover only a part, this says which, under "partial". */
void json_add_partial(json_object *object, struct figure_coverage coverage);
void json_add_times(json_object *object, struct figure_coverage sched, const struct times *times);
/* The allocations, and the allocated and the live bytes. */
void json_add_heap(json_object *object, struct figure_coverage coverage, const struct heap_totals *heap);
