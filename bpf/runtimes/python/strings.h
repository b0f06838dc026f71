/* Reads CPython's strings, for user space and the stub alike. */
#pragma once

#include "runtimes/python/abi.h"

enum {
    /* After an object's length come its hash, and then a string's flags or the data of bytes. */
    PYTHON_AFTER_HASH = 16,
    PYTHON_LONGEST_CHARACTER = 4
};

/* Where a string's characters start, and the bytes of each. The width is 0 if the flags are no string's. */
struct python_string_form {
    __u32 offset, width;
};

static inline struct python_string_form python_string_form(const struct python_layout *layout, __u32 flags)
{
    /* The first say how it is interned, and take a whole byte where threads have copies of the code. */
    flags >>= layout->code_copies ? 8 : 2;
    __u32 width = flags & 7, is_compact = flags & 8, is_ascii = flags & 16;
    __u32 more_header = is_ascii ? 0 : layout->minor < 12 ? 24 : 16;
    return (struct python_string_form){layout->string_data + more_header,
                                       is_compact && (width == 1 || width == 2 || width == 4) ? width : 0};
}

/* Appends character number `index` as UTF-8, and returns the new end. */
static inline char *python_append_character(char *out, const __u8 *characters, __u32 width, __u64 index)
{
    __u32 character = 0;
    for (__u32 i = 0; i < width; i++)
        character |= (__u32)characters[index * width + i] << 8 * i;
    /* A file's name keeps each byte that is no UTF-8 as a lone surrogate. */
    if (character < 0x80 || (character >= 0xdc80 && character <= 0xdcff)) {
        *out++ = (char)character;
        return out;
    }
    int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
    *out++ = (char)(0xff80 >> more | (character >> 6 * more & 0x3f >> more));
    while (more--)
        *out++ = (char)(0x80 | (character >> 6 * more & 0x3f));
    return out;
}
