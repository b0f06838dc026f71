/* The memory and the zstd state for packing or unpacking one record. All zeros is an empty one. */
#pragma once

#include <zstd.h>

#include "base/vector.h"
#include "heapstep_trace.pb-c.h"

struct scratch {
    VECTOR(void *) blocks;
    size_t unpacked_bytes;
    size_t expanded_bytes; /* of the blocks compressed or expanded */
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *expander;
};

void scratch_free(struct scratch *scratch);
/* Ends the life of everything that the functions below returned. */
void scratch_reset(struct scratch *scratch);

void *scratch_array(struct scratch *scratch, size_t count, size_t size);
void *scratch_message(struct scratch *scratch, const ProtobufCMessageDescriptor *descriptor);
/* NULL if the bytes are not such a message, or it would take too much memory. */
void *scratch_unpack(struct scratch *scratch, const ProtobufCMessageDescriptor *descriptor,
                     ProtobufCBinaryData bytes);

/* An uncompressed block, for the caller to fill. */
Heapstep__Trace__Block *scratch_block(struct scratch *scratch, size_t size);
/* The block may refer to `bytes`. */
Heapstep__Trace__Block *scratch_compress(struct scratch *scratch, ProtobufCBinaryData bytes);
/* Refuses to take expanded_bytes past `limit`. */
int scratch_expand(struct scratch *scratch, const Heapstep__Trace__Block *block, size_t limit,
                   ProtobufCBinaryData *bytes);
