/*
 * Predicts allocations and frees from those before them. The writer and the reader each keep a model and
 * update it alike, so a trace holds only the surprises. Every detail here is part of the file format.
 */
#pragma once

#include "event/event.h"
#include "trace/column.h"

struct heap_model;

struct heap_model *heap_model_create(void);
void heap_model_destroy(struct heap_model *model);

/* `columns` are those of the event's type. */
void heap_model_put_alloc(struct heap_model *model, const struct event *event, struct column *columns);
void heap_model_put_free(struct heap_model *model, const struct event *event, struct column *columns);
/* The event's tid is already set. */
void heap_model_get_alloc(struct heap_model *model, struct event *event, struct column_cursor *columns,
                          bool *malformed);
void heap_model_get_free(struct heap_model *model, struct event *event, struct column_cursor *columns,
                         bool *malformed);
