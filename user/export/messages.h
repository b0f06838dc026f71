/* Owns the parts of a protobuf message while it is put together. All zeros is an empty pool. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/vector.h"

struct messages {
    VECTOR(void *) blocks;
};

static inline void messages_deinit(struct messages *pool)
{
    vector_for_each(block, &pool->blocks)
        free(*block);
    vector_free(&pool->blocks);
}

static inline void *messages_keep(struct messages *pool, void *block)
{
    vector_push(&pool->blocks, block);
    return block;
}

static inline void *messages_array(struct messages *pool, size_t count, size_t size)
{
    return messages_keep(pool, xcalloc(MAX(count, 1), size));
}

static inline void *messages_new(struct messages *pool, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = messages_array(pool, 1, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}
