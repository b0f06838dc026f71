#include "base/gzip.h"

#include <endian.h>
#include <limits.h>
#include <string.h>
#include <zlib.h>

#include "base/guard.h"
#include "base/memory.h"

enum {
    GZIP_HEADER = 16,
    DEFAULT_MEMORY_LEVEL = 8
};

int gzip_compress(const void *plain, size_t plain_size, uint8_t **bytes, size_t *size)
{
    if (plain_size > INT_MAX)
        return fail(-EFBIG, "the profile would pass protobuf's limit of 2 GiB; narrow it with a filter");
    z_stream stream = {.next_in = (Bytef *)plain, .avail_in = (uInt)plain_size};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + GZIP_HEADER,
                     DEFAULT_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return fail(-ENOMEM, "no memory to compress the profile");
    stream.avail_out = (uInt)deflateBound(&stream, plain_size);
    AUTO_FREE uint8_t *packed = stream.next_out = xcalloc(stream.avail_out, 1);
    int result = deflate(&stream, Z_FINISH);
    *size = stream.total_out;
    deflateEnd(&stream);
    if (result != Z_STREAM_END)
        return fail(-EIO, "cannot compress the profile: %s", zError(result));
    *bytes = TAKE(packed);
    return 0;
}

size_t gzip_plain_size(const uint8_t *bytes, size_t size)
{
    uint32_t trailer;
    memcpy(&trailer, bytes + size - sizeof(trailer), sizeof(trailer));
    return le32toh(trailer);
}
