#include "binary/spare_code.h"

#include <dwarf.h>

#include "binary/cfi.h"
#include "binary/instruction.h"

enum {
    PAGE = 4096,
    FP = 5,
    LOWEST_SAVED = 56,
    LARGEST_FRAME = 512,
    LARGEST_FUNCTION = 8 << 10,
    MOST_FUNCTIONS = 4096 /* so that a huge file without pads takes little time */
};

static bool read_saved_registers(Dwarf_Frame *frame, struct pad *pad)
{
    for (unsigned number = 0; number < HOOK_REGISTERS; number++) {
        Dwarf_Op room[3], *operations;
        size_t count;
        if (number == architecture_x86.sp)
            continue;
        if (dwarf_frame_register(frame, number, room, &operations, &count) != 0)
            return false;
        if (!count)
            continue;
        int64_t below = count == 2 ? -(int64_t)operations[1].number : 0;
        if (operations[0].atom != DW_OP_call_frame_cfa || below < 16 || below > LOWEST_SAVED || below % 8 ||
            operations[1].atom != DW_OP_plus_uconst)
            return false;
        pad->saved_at[hook_register_of_dwarf(number)] = (uint8_t)below;
    }
    return true;
}

static bool read_frame(struct binary *binary, uint64_t address, struct pad *pad)
{
    AUTO_FREE Dwarf_Frame *frame = cfi_frame_at(binary, address);
    unsigned base;
    int64_t offset;
    if (!frame || !cfi_frame_base(frame, &base, &offset) || !read_saved_registers(frame, pad))
        return false;
    pad->has_frame_pointer = base == architecture_x86.fp;
    pad->frame_size = pad->has_frame_pointer ? PAD_LEAST_FRAME : (int32_t)offset;
    if (pad->has_frame_pointer)
        return offset == 16 && pad->saved_at[FP] == 16;
    return base == architecture_x86.sp && offset >= PAD_LEAST_FRAME && offset <= LARGEST_FRAME &&
           offset % 16 == 0;
}

typedef VECTOR(struct instruction) instructions;

static bool is_target(const instructions *list, uint64_t start, uint64_t end)
{
    vector_for_each(instruction, list)
        if (instruction->target >= start && instruction->target < end)
            return true;
    return false;
}

/* A compiler pads only up to an aligned label, and never with the mark for indirect branches. */
static uint64_t padding_end(const struct code *code, const instructions *list, size_t first)
{
    size_t next = first;
    while (next < list->count && list->items[next].is_padding &&
           code->bytes[list->items[next].address - code->start] != 0xf3)
        next++;
    return next < list->count && list->items[next].address % 8 == 0 ? list->items[next].address : 0;
}

static size_t search_function(struct binary *binary, const struct interval *function, struct pad *pads,
                              size_t count)
{
    AUTO_CODE struct code code = code_read(binary, function->start, function->end);
    instructions list = {0};
    bool is_simple = true;
    for (uint64_t next = function->start; is_simple && next < function->end;
         next = instruction_end(vector_last(&list)))
        is_simple =
            code_decode(&code, next, vector_add(&list)) && vector_last(&list)->flow != FLOW_INDIRECT_JUMP;
    size_t found = 0;
    for (size_t i = 1; is_simple && found < count && i < list.count; i++) {
        uint64_t start = list.items[i].address, end = padding_end(&code, &list, i);
        pads[found] = (struct pad){start};
        found += list.items[i - 1].flow == FLOW_JUMP && end >= start + PAD_SIZE &&
                 !is_target(&list, start, end) && read_frame(binary, start + PAD_CALL_SIZE - 1, &pads[found]);
    }
    vector_free(&list);
    return found;
}

size_t spare_code_find_pads(struct binary *binary, struct pad *pads, size_t count)
{
    if (binary->architecture != &architecture_x86)
        return 0;
    const intervals *functions = &cfi_table(binary, CFI_EH_FRAME)->functions;
    size_t found = 0;
    for (size_t i = 0; found < count && i < MIN(functions->count, (size_t)MOST_FUNCTIONS); i++) {
        const struct interval *function = &functions->items[i];
        /* An exception would take a function with handlers for one of its own frames. */
        if (function->end - function->start <= LARGEST_FUNCTION &&
            read_frame(binary, function->start + (function->end - function->start) / 2, &(struct pad){0}) &&
            !cfi_exception_table(binary, function->start))
            found += search_function(binary, function, pads + found, count - found);
    }
    return found;
}

uint64_t spare_code_find_slack(const struct binary *binary, size_t size)
{
    vector_for_each(segment, &binary->segments) {
        uint64_t end = segment->p_vaddr + segment->p_memsz, start = roundup(end, 16);
        bool is_shared = false;
        vector_for_each(other, &binary->segments)
            is_shared |= other != segment && other->p_vaddr >= end && other->p_vaddr < roundup(end, PAGE);
        if (segment->p_flags == (PF_R | PF_X) && !is_shared && start + size <= roundup(end, PAGE))
            return start;
    }
    return 0;
}
