/*
 * Follows a thread's chain of Python frames. BPF, the stub of the hooks and user space all include this, and
 * each says how it reaches the process's memory by defining python_load() and struct python_memory.
 */
#pragma once

#include "runtimes/python/abi.h"

#define PYTHON_INLINE static inline __attribute__((always_inline))

enum {
    PYTHON_LONGEST_LOAD = 255,
    /* A field lies at any offset that fits in a byte. */
    PYTHON_LOAD_ROOM = 256 + 8,
    PYTHON_FIRST_SHIM_OWNER = 3,
    PYTHON_MOST_LIST_STEPS = 4096,
    /* On arm64 the thread pointer lies just past the C library's structure that pthread_self() gives. */
    PYTHON_THREAD_ID_REACH = 4096
};

struct python_memory;

/* Returns the bytes, which last until the next load; or NULL if they cannot be read. */
PYTHON_INLINE const __u8 *python_load(struct python_memory *memory, __u64 address, __u8 size);

PYTHON_INLINE __u64 python_field(const __u8 *object, __u8 offset)
{
    return *(const __u64 *)(object + offset);
}

PYTHON_INLINE __s32 python_int_field(const __u8 *object, __u8 offset)
{
    return *(const __s32 *)(object + offset);
}

PYTHON_INLINE __u64 python_word(struct python_memory *memory, __u64 address)
{
    const __u8 *bytes = python_load(memory, address, 8);
    return bytes ? python_field(bytes, 0) : 0;
}

PYTHON_INLINE __u64 python_mix(__u64 hash, __u64 value)
{
    value = (hash ^ value) * 0x9e3779b97f4a7c15;
    return value ^ value >> 32;
}

/* From what a thread state has at `thread_frame`. */
PYTHON_INLINE __u64 python_frame_of(struct python_memory *memory, const struct python_layout *layout,
                                    __u64 word)
{
    bool has_cframe = layout->minor == 11 || layout->minor == 12;
    return word && has_cframe ? python_word(memory, word + layout->cframe_frame) : word;
}

/* The innermost frame of a thread state, or 0. */
PYTHON_INLINE __u64 python_top_frame(struct python_memory *memory, const struct python_layout *layout,
                                     __u64 thread)
{
    return python_frame_of(memory, layout, python_word(memory, thread + layout->thread_frame));
}

/*
 * The same, but 0 unless the state is that of the thread with this pointer. A thread may have several, and
 * one that it has made for a new thread bears its id at first. Only the one that it uses has frames.
 */
PYTHON_INLINE __u64 python_own_frame(struct python_memory *memory, const struct python_layout *layout,
                                     __u64 thread, __u64 thread_pointer)
{
    const __u8 *state = python_load(memory, thread, layout->thread_id + 8);
    if (!state || thread_pointer - python_field(state, layout->thread_id) >= PYTHON_THREAD_ID_REACH)
        return 0;
    return python_frame_of(memory, layout, python_field(state, layout->thread_frame));
}

/* A search through every interpreter's thread states. It starts with only `next_interp` set. */
struct python_search {
    __u64 next_interp, thread, frame;
};

/* Looks at one more state. Returns whether the search is over; it has then succeeded if there is a frame. */
PYTHON_INLINE bool python_search_on(struct python_memory *memory, const struct python_layout *layout,
                                    struct python_search *search, __u64 thread_pointer)
{
    if (search->thread)
        search->thread = python_word(memory, search->thread + layout->thread_next);
    if (!search->thread) {
        if (!search->next_interp)
            return true;
        search->thread = python_word(memory, search->next_interp + layout->interp_threads);
        search->next_interp = python_word(memory, search->next_interp + layout->interp_next);
    }
    search->frame = search->thread ? python_own_frame(memory, layout, search->thread, thread_pointer) : 0;
    return search->frame != 0;
}

struct python_code {
    __u64 key; /* equal for two code objects only if they would be named alike */
    __u64 name, file, lines;
    __s64 first_line;
};

struct python_frame {
    __u64 previous;
    struct python_code code;
    __u32 instruction; /* counted in units of two bytes */
    __u8 is_entry;     /* it is the outermost of the frames that one call of the interpreter's loop runs */
    __u8 is_shim;      /* it runs no function, and only tells that the frame before it is an entry */
};

/* Of the length, the hash and the last word of a string or of bytes. For a short one that is partly header.
 */
PYTHON_INLINE __u64 python_digest_of(struct python_memory *memory, const struct python_layout *layout,
                                     __u64 address, __u8 data)
{
    /* A load costs BPF the same whatever its size. This one fails only at the end of a mapping. */
    const __u8 *object = python_load(memory, address, PYTHON_LONGEST_LOAD);
    bool has_all = object != 0;
    if (!has_all)
        object = python_load(memory, address, layout->object_length + 16);
    if (!object)
        return 0;
    __u64 length = python_field(object, layout->object_length), last = data + length - 8;
    __u64 digest = length + python_field(object, layout->object_length + 8);
    has_all &= last + 8 <= PYTHON_LONGEST_LOAD;
    return python_mix(digest,
                      has_all ? python_field(object, (__u8)last) : python_word(memory, address + last));
}

/*
 * Before 3.12 a code object has no number of its own. One that is made just after another has been freed
 * often has all the same addresses, so some of what lies at those must tell the two apart.
 */
PYTHON_INLINE __u64 python_digest(struct python_memory *memory, const struct python_layout *layout,
                                  const struct python_code *code)
{
    return python_digest_of(memory, layout, code->name, layout->string_data) +
           3 * python_digest_of(memory, layout, code->file, layout->string_data) +
           5 * python_digest_of(memory, layout, code->lines, layout->object_length + 16);
}

/* Returns false if it cannot be read. `copies` is what a frame needs in order to find its instructions. */
PYTHON_INLINE bool python_read_code(struct python_memory *memory, const struct python_layout *layout,
                                    __u64 address, struct python_code *code, __u64 *copies)
{
    const __u8 *object = python_load(memory, address, layout->code_size);
    if (!object)
        return false;
    code->name = python_field(object, layout->code_name);
    code->file = python_field(object, layout->code_file);
    code->lines = python_field(object, layout->code_lines);
    code->first_line = python_int_field(object, layout->code_first_line);
    *copies = python_field(object, layout->code_copies);
    __u64 key = python_mix(python_mix(python_mix(address, code->name << 16), code->file), code->lines);
    __u64 version = (__u32)python_int_field(object, layout->code_version);
    if (layout->minor < 12)
        version = python_digest(memory, layout, code);
    code->key = python_mix(key + (__u64)code->first_line, version);
    return true;
}

/* Returns false if it cannot be read. */
PYTHON_INLINE bool python_read_frame(struct python_memory *memory, const struct python_layout *layout,
                                     __u64 address, struct python_frame *frame)
{
    const __u8 *object = python_load(memory, address, layout->frame_size);
    if (!object)
        return false;
    frame->previous = python_field(object, layout->frame_previous);
    frame->is_entry = layout->minor < 11 || (layout->minor == 11 && object[layout->frame_entry]);
    frame->is_shim = layout->minor > 11 && object[layout->frame_entry] >= PYTHON_FIRST_SHIM_OWNER;
    if (frame->is_shim)
        return true;
    /* From 3.14 the low bits of a reference tell how it is counted. */
    __u64 code = python_field(object, layout->frame_code) & ~7ULL, copies = 0;
    __u64 instruction = python_field(object, layout->frame_instruction);
    __u64 copy = layout->frame_copy ? (__u32)python_int_field(object, layout->frame_copy) : 0;
    if (!python_read_code(memory, layout, code, &frame->code, &copies))
        return false;
    __s64 index = (__s32)instruction >> (layout->minor == 9);
    if (layout->minor >= 11) {
        __u64 first = copy ? python_word(memory, copies + 8 + 8 * copy) : code + layout->code_instructions;
        index = (__s64)(instruction - first) >> 1;
    }
    frame->instruction = index < 0 ? 0 : index < INSTRUCTION_UNKNOWN ? (__u32)index : INSTRUCTION_UNKNOWN;
    return true;
}
