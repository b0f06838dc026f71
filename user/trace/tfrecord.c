#include "trace/tfrecord.h"

#include <endian.h>
#include <string.h>

#define CRC32C_POLYNOMIAL 0x82f63b78U
#define CRC_MASK_OFFSET 0xa282ead8U

/* crc_of[n][byte] is the effect of a byte with n more after it, so that eight can be taken at once. */
static uint32_t crc_of[8][256];

__attribute__((constructor)) static void fill_crc_tables(void)
{
    for (uint32_t byte = 0; byte < 256; byte++) {
        uint32_t crc = byte;
        for (int table = 0; table < 8; table++) {
            for (int bit = 0; bit < 8; bit++)
                crc = crc >> 1 ^ (crc & 1 ? CRC32C_POLYNOMIAL : 0);
            crc_of[table][byte] = crc;
        }
    }
}

static uint64_t load_word(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof(word));
    return le64toh(word);
}

/* As it is stored: masked, and little-endian. */
static uint32_t checksum(const uint8_t *bytes, size_t size)
{
    uint32_t crc = UINT32_MAX;
    for (; size >= 8; size -= 8, bytes += 8) {
        uint64_t word = load_word(bytes) ^ crc;
        crc = 0;
#pragma GCC unroll 8
        for (int table = 7; table >= 0; table--, word >>= 8)
            crc ^= crc_of[table][word & 0xff];
    }
    while (size--)
        crc = crc >> 8 ^ crc_of[0][(crc ^ *bytes++) & 0xff];
    crc = ~crc;
    return htole32((crc >> 15 | crc << 17) + CRC_MASK_OFFSET);
}

static void append_checksum(uint8_t *bytes, size_t size)
{
    uint32_t sum = checksum(bytes, size);
    memcpy(bytes + size, &sum, sizeof(sum));
}

size_t tfrecord_seal(uint8_t *record, size_t payload_size)
{
    uint64_t length = htole64(payload_size);
    memcpy(record, &length, sizeof(length));
    append_checksum(record, sizeof(length));
    append_checksum(record + TFRECORD_HEAD, payload_size);
    return payload_size + TFRECORD_OVERHEAD;
}

bool tfrecord_check_payload(const uint8_t *payload, size_t size)
{
    uint32_t sum = checksum(payload, size);
    return memcmp(payload + size, &sum, sizeof(sum)) == 0;
}

bool tfrecord_read_head(const uint8_t *head, uint64_t *payload_size)
{
    *payload_size = load_word(head);
    return tfrecord_check_payload(head, sizeof(*payload_size));
}
