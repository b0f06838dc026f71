#include "binary/section_reader.h"

#include <zlib.h>
#include <zstd.h>

#include "base/vector.h"
#include "binary/bounds.h"

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_READ_AHEAD = 1 << 20,
    COMPRESSED_BY_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which older headers lack */
};

struct section_reader {
    const struct elf_file *file;
    uint64_t file_offset, file_size; /* of the contents, as they are stored */
    uint64_t size;
    uint64_t window_offset;
    VECTOR(uint8_t) window;

    bool is_compressed, keeps_all;
    z_stream zlib;
    ZSTD_DStream *zstd; /* NULL if it is zlib's */
    uint64_t input_offset;
    ZSTD_inBuffer input;
    uint8_t input_bytes[CHUNK_BYTES];
};

static bool start_decompressing(struct section_reader *reader)
{
    Elf64_Chdr header;
    if (reader->file_size < sizeof(header) ||
        elf_file_read(reader->file, reader->file_offset, &header, sizeof(header)) != sizeof(header))
        return false;
    reader->is_compressed = true;
    reader->file_offset += sizeof(header);
    reader->file_size -= sizeof(header);
    reader->size = header.ch_size;
    if (header.ch_type == COMPRESSED_BY_ZSTD)
        reader->zstd = ZSTD_createDStream();
    return reader->zstd || (header.ch_type == ELFCOMPRESS_ZLIB && inflateInit(&reader->zlib) == Z_OK);
}

struct section_reader *section_reader_open(const struct elf_file *file, const char *name)
{
    struct section section;
    if (!file || !elf_file_find_section(file, name, &section))
        return NULL;
    GUARD(section_reader_close) struct section_reader *reader = NEW(struct section_reader);
    reader->file = file;
    reader->file_offset = section.header.sh_offset;
    reader->size = reader->file_size = section.header.sh_size;
    if (section.header.sh_flags & SHF_COMPRESSED && !start_decompressing(reader))
        return NULL;
    return reader->size <= MAX_DWARF_BYTES ? TAKE(reader) : NULL;
}

void section_reader_close(struct section_reader *reader)
{
    if (!reader)
        return;
    inflateEnd(&reader->zlib);
    ZSTD_freeDStream(reader->zstd);
    vector_free(&reader->window);
    free(reader);
}

void section_reader_rewind(struct section_reader *reader)
{
    if (!reader || !reader->is_compressed || !reader->window_offset)
        return;
    if (reader->zstd)
        ZSTD_initDStream(reader->zstd);
    else
        inflateReset(&reader->zlib);
    reader->input = (ZSTD_inBuffer){0};
    reader->input_offset = reader->window_offset = reader->window.count = 0;
}

/* Adds to the window. Returns false when nothing more will come. */
static bool decompress_chunk(struct section_reader *reader)
{
    ZSTD_inBuffer *input = &reader->input;
    if (input->pos == input->size) {
        size_t size =
            elf_file_read(reader->file, reader->file_offset + reader->input_offset, reader->input_bytes,
                          MIN(reader->file_size - reader->input_offset, CHUNK_BYTES));
        *input = (ZSTD_inBuffer){reader->input_bytes, size, 0};
        reader->input_offset += size;
    }
    vector_reserve(&reader->window, reader->window.count + MAX_READ_AHEAD);
    ZSTD_outBuffer output = {reader->window.items + reader->window.count, MAX_READ_AHEAD, 0};
    size_t before = input->pos;
    if (!reader->zstd) {
        z_stream *zlib = &reader->zlib;
        zlib->next_in = reader->input_bytes + input->pos;
        zlib->avail_in = (uInt)(input->size - input->pos);
        zlib->next_out = output.dst;
        zlib->avail_out = (uInt)output.size;
        inflate(zlib, Z_NO_FLUSH);
        input->pos = input->size - zlib->avail_in;
        output.pos = output.size - zlib->avail_out;
    } else if (ZSTD_isError(ZSTD_decompressStream(reader->zstd, &output, input))) {
        return false;
    }
    reader->window.count += output.pos;
    return output.pos || input->pos > before;
}

static void fill_compressed(struct section_reader *reader, uint64_t offset, uint64_t size)
{
    if (offset < reader->window_offset) {
        section_reader_rewind(reader);
        reader->keeps_all = true;
    }
    do {
        size_t passed = reader->keeps_all ? 0 : MIN(offset - reader->window_offset, reader->window.count);
        reader->window.count -= passed;
        reader->window_offset += passed;
        if (passed)
            memmove(reader->window.items, reader->window.items + passed, reader->window.count);
    } while (reader->window_offset + reader->window.count < offset + size &&
             reader->window.count < MAX_SECTION_BYTES && decompress_chunk(reader));
}

static void fill_plain(struct section_reader *reader, uint64_t offset, uint64_t size)
{
    uint64_t end = MIN(offset + size + MIN(size, MAX_READ_AHEAD) + CHUNK_BYTES, reader->size);
    reader->window_offset = offset - offset % CHUNK_BYTES;
    vector_reserve(&reader->window, end - reader->window_offset);
    reader->window.count = elf_file_read(reader->file, reader->file_offset + reader->window_offset,
                                         reader->window.items, end - reader->window_offset);
}

struct bytes section_reader_at(struct section_reader *reader, uint64_t offset, uint64_t size)
{
    if (!reader || offset >= reader->size)
        return (struct bytes){0};
    size = MIN(MIN(size, MAX_SECTION_BYTES), reader->size - offset);
    if (offset < reader->window_offset || offset + size > reader->window_offset + reader->window.count)
        (reader->is_compressed ? fill_compressed : fill_plain)(reader, offset, size);
    uint64_t skipped = offset - reader->window_offset;
    if (skipped >= reader->window.count)
        return (struct bytes){0};
    const uint8_t *start = reader->window.items + skipped;
    return (struct bytes){start, start + MIN(size, reader->window.count - skipped)};
}
