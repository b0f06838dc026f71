#pragma once

#include <stddef.h>
#include <stdint.h>

/* The caller frees `bytes`. */
int gzip_compress(const void *plain, size_t plain_size, uint8_t **bytes, size_t *size);
/* From the trailer of what gzip_compress() gave. */
size_t gzip_plain_size(const uint8_t *bytes, size_t size);
