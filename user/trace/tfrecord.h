/* TFRecord framing: the length, its checksum, the payload, and its checksum. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    TFRECORD_HEAD = 12,
    TFRECORD_TAIL = 4,
    TFRECORD_OVERHEAD = TFRECORD_HEAD + TFRECORD_TAIL
};

/* Fills in the frame around the payload at record + TFRECORD_HEAD, and returns the size of the whole. */
size_t tfrecord_seal(uint8_t *record, size_t payload_size);
/* Both are false if the checksum is wrong. The payload is followed by its tail. */
bool tfrecord_read_head(const uint8_t *head, uint64_t *payload_size);
bool tfrecord_check_payload(const uint8_t *payload, size_t size);
