/* The files built from tests/binary, and what they say must be found in them (tests/binary/expect.inc). */
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

enum expectation_kind {
    EXPECT_ENTRY_EMULATED = 1,
    EXPECT_ENTRY_STEPPED,
    EXPECT_ENTRY_REPEATING,
    EXPECT_ENTRY_REFUSED,
    EXPECT_RETURN,
    EXPECT_TAIL_JUMP,
    EXPECT_EXITS_REFUSED,
    EXPECT_THUNK_TO,
    EXPECT_RULE
};

struct expectation {
    uint64_t function, address;
    enum expectation_kind kind;
    int32_t values[4];
};

typedef VECTOR(struct expectation) expectations;

/* The caller frees them. */
uint8_t *elf_fixture_bytes(const char *name, size_t *size);
/* From memory, so that any machine can read any architecture's. */
struct binary *elf_fixture_open(const char *name);
expectations elf_fixture_expectations(struct binary *binary);
