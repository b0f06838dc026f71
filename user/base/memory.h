/* Allocation that cannot fail: out of memory, heapstep exits, which leaves its target running. */
#pragma once

#include <stddef.h>
#include <sys/param.h>

#include "base/error.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define NEW(type) ((type *)xcalloc(1, sizeof(type)))

__attribute__((returns_nonnull)) void *xcalloc(size_t count, size_t size);
__attribute__((returns_nonnull)) void *xreallocarray(void *block, size_t count, size_t size);
__attribute__((returns_nonnull)) void *xmemdup(const void *block, size_t size);
__attribute__((returns_nonnull)) char *xstrdup(const char *text);
__attribute__((returns_nonnull)) char *xstrndup(const char *text, size_t length);
__attribute__((returns_nonnull)) PRINTF_LIKE(1) char *xasprintf(const char *format, ...);
