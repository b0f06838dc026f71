#include "binary/embedded_file.h"

#include <lzma.h>

#include "base/log.h"
#include "binary/debug_file.h"
#include "binary/section_reader.h"

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_DECODER_BYTES = 128 << 20 /* `xz -9` needs half of it */
};

typedef VECTOR(uint8_t) image;

static bool decompress(struct section_reader *reader, image *output)
{
    AUTO(lzma_end) lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, MAX_DECODER_BYTES, 0);
    while (result == LZMA_OK && output->count < MAX_EMBEDDED_BYTES) {
        struct bytes input = section_reader_at(reader, stream.total_in, CHUNK_BYTES);
        vector_reserve(output, output->count + CHUNK_BYTES);
        stream.next_in = input.start;
        stream.avail_in = (size_t)(input.end - input.start);
        stream.next_out = output->items + output->count;
        stream.avail_out = MIN((size_t)CHUNK_BYTES, MAX_EMBEDDED_BYTES - output->count);
        result = lzma_code(&stream, LZMA_RUN);
        output->count = stream.total_out;
    }
    return result == LZMA_STREAM_END;
}

static struct elf_file *unpack(struct binary *binary)
{
    GUARD(section_reader_close)
    struct section_reader *reader = section_reader_open(binary->file, ".gnu_debugdata");
    if (!reader || debug_file_with(binary, ".symtab"))
        return NULL;
    image bytes = {0};
    struct elf_file *file =
        decompress(reader, &bytes) ? elf_file_open_memory(bytes.items, bytes.count, binary->path) : NULL;
    vector_free(&bytes);
    if (!file)
        log_debug("the .gnu_debugdata of %s is damaged or too large", binary->path);
    return file;
}

const struct elf_file *embedded_file_of(struct binary *binary)
{
    if (!binary->has_sought_embedded_file)
        binary->embedded_file = unpack(binary);
    binary->has_sought_embedded_file = true;
    return binary->embedded_file;
}
