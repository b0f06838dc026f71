#include "binary/instruction.h"

#include "binary/private.h"

struct code code_read(struct binary *binary, uint64_t start, uint64_t end)
{
    struct code code = {.architecture = binary->architecture, .start = start, .end = start};
    if (start < end && binary_segment_at(binary, start, PF_X)) {
        size_t size = MIN(end - start, MAX_FUNCTION_BYTES);
        code.bytes = xreallocarray(NULL, size, 1);
        code.end += binary_read(binary, start, code.bytes, size);
    }
    return code;
}

void code_free(struct code *code)
{
    free(TAKE(code->bytes));
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    *instruction = (struct instruction){.address = address,
                                        .move_from = NO_REGISTER,
                                        .move_to = NO_REGISTER,
                                        .jump_register = NO_REGISTER,
                                        .table_register = NO_REGISTER};
    return address >= code->start && address < code->end && code->architecture->decode(code, instruction);
}
