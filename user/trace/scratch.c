#include "trace/scratch.h"

#include "trace/format.h"

enum {
    COMPRESSION_LEVEL = 1, /* level 3 takes a fifth longer, and saves under 3% */
    SMALLEST_WORTH_COMPRESSING = 24,
    MALLOC_OVERHEAD = 32
};

void scratch_reset(struct scratch *scratch)
{
    vector_for_each(block, &scratch->blocks)
        free(*block);
    scratch->blocks.count = scratch->unpacked_bytes = scratch->expanded_bytes = 0;
}

void scratch_free(struct scratch *scratch)
{
    scratch_reset(scratch);
    vector_free(&scratch->blocks);
    ZSTD_freeCCtx(scratch->compressor);
    ZSTD_freeDCtx(scratch->expander);
}

void *scratch_array(struct scratch *scratch, size_t count, size_t size)
{
    void *block = xreallocarray(NULL, MAX(count, 1), size);
    vector_push(&scratch->blocks, block);
    return block;
}

void *scratch_message(struct scratch *scratch, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = scratch_array(scratch, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

/* Unpacking is limited, since an empty message takes two bytes in the file but a whole struct in memory. */
static void *allocate_within_limit(void *context, size_t size)
{
    struct scratch *scratch = context;
    scratch->unpacked_bytes += size + MALLOC_OVERHEAD;
    return scratch->unpacked_bytes > TRACE_MAX_UNPACKED_BYTES ? NULL : scratch_array(scratch, size, 1);
}

static void free_at_reset(void *context, void *block)
{
    (void)context;
    (void)block;
}

void *scratch_unpack(struct scratch *scratch, const ProtobufCMessageDescriptor *descriptor,
                     ProtobufCBinaryData bytes)
{
    ProtobufCAllocator allocator = {allocate_within_limit, free_at_reset, scratch};
    return protobuf_c_message_unpack(descriptor, &allocator, bytes.len, bytes.data);
}

Heapstep__Trace__Block *scratch_block(struct scratch *scratch, size_t size)
{
    Heapstep__Trace__Block *block = scratch_message(scratch, &heapstep__trace__block__descriptor);
    block->data = (ProtobufCBinaryData){size, scratch_array(scratch, size, 1)};
    return block;
}

Heapstep__Trace__Block *scratch_compress(struct scratch *scratch, ProtobufCBinaryData bytes)
{
    Heapstep__Trace__Block *block = scratch_message(scratch, &heapstep__trace__block__descriptor);
    block->data = bytes;
    if (!scratch->compressor)
        scratch->compressor = ZSTD_createCCtx();
    if (bytes.len < SMALLEST_WORTH_COMPRESSING || !scratch->compressor)
        return block;
    size_t room = ZSTD_compressBound(bytes.len);
    uint8_t *frame = scratch_array(scratch, room, 1);
    size_t size =
        ZSTD_compressCCtx(scratch->compressor, frame, room, bytes.data, bytes.len, COMPRESSION_LEVEL);
    if (!ZSTD_isError(size) && size < bytes.len) {
        block->data = (ProtobufCBinaryData){size, frame};
        block->size = (uint32_t)bytes.len;
        scratch->expanded_bytes += bytes.len;
    }
    return block;
}

int scratch_expand(struct scratch *scratch, const Heapstep__Trace__Block *block, size_t limit,
                   ProtobufCBinaryData *bytes)
{
    *bytes = block->data;
    if (!block->size)
        return 0;
    scratch->expanded_bytes += block->size;
    if (scratch->expanded_bytes > limit)
        return damaged("a record expands past its limit of %zu bytes", limit);
    if (!scratch->expander)
        scratch->expander = ZSTD_createDCtx();
    if (!scratch->expander)
        return fail(-ENOMEM, "out of memory");
    *bytes = (ProtobufCBinaryData){block->size, scratch_array(scratch, block->size, 1)};
    size_t size =
        ZSTD_decompressDCtx(scratch->expander, bytes->data, bytes->len, block->data.data, block->data.len);
    return size == block->size ? 0 : damaged("a block does not decompress");
}
