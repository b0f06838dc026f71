#include "binary/function_body.h"

#include <inttypes.h>

#include "binary/cfi.h"
#include "binary/plt.h"

enum {
    LOCK_PREFIX = 0xf0,
    LONGEST_INSTRUCTION = 15,
    LOOK_BACK = 8 /* instructions, for the one that sets a jump's register */
};

struct part {
    uint64_t start, end;
    uint64_t entered_at;
};

struct exploration {
    struct binary *binary;
    const struct symbol *function;
    struct function_body *body;
    struct part parts[MAX_FUNCTION_PARTS];
    size_t part_count;
    uint64_t bytes, cfi_work;
};

typedef VECTOR(struct instruction) instructions;

uint64_t function_end(struct binary *binary, const struct symbol *function)
{
    if (function->size)
        return function->address + function->size;
    const struct interval *entry = cfi_function_at(binary, function->address);
    return entry ? entry->end : 0;
}

uint64_t function_jump_destination(struct binary *binary, const struct instruction *jump)
{
    const char *name;
    if (jump->flow == FLOW_INDIRECT_JUMP)
        name = jump->reads_reference ? plt_slot_name(binary, jump->reference) : NULL;
    else if (plt_contains(binary, jump->target))
        name = plt_stub_name(binary, jump->target);
    else
        return jump->target;
    const struct symbol *symbol = name ? binary_find_symbol(binary, name) : NULL;
    return symbol && symbol->is_exported && symbol->is_function && !symbol->is_ifunc ? symbol->address : 0;
}

static bool part_contains(const struct part *part, uint64_t address)
{
    return address >= part->start && address < part->end;
}

static bool is_in_known_part(const struct exploration *exploration, uint64_t address)
{
    for (size_t i = 0; i < exploration->part_count; i++)
        if (part_contains(&exploration->parts[i], address))
            return true;
    return false;
}

static bool add_part(struct exploration *exploration, struct part part)
{
    if (exploration->part_count == MAX_FUNCTION_PARTS || part.end <= part.start ||
        part.end - part.start > MAX_FUNCTION_BYTES - exploration->bytes)
        return false;
    exploration->bytes += part.end - part.start;
    exploration->parts[exploration->part_count++] = part;
    return true;
}

/* Whether the code there is, or will be, explored. Without symbols, unwind entries give its extent. */
static bool follow(struct exploration *exploration, uint64_t address)
{
    if (!address)
        return false;
    if (is_in_known_part(exploration, address))
        return true;
    const struct symbol *symbol = binary_function_at(exploration->binary, address);
    if (symbol && symbol->size)
        return add_part(exploration, (struct part){symbol->address, symbol->address + symbol->size, address});
    const struct interval *entry = cfi_function_at(exploration->binary, address);
    return entry && add_part(exploration, (struct part){entry->start, entry->end, address});
}

static bool is_inside_frame(struct exploration *exploration, uint64_t address)
{
    exploration->cfi_work += cfi_size_at(exploration->binary, address);
    return exploration->cfi_work <= MAX_CFI_WORK && cfi_is_inside_frame(exploration->binary, address);
}

static void add_exit(struct function_body *body, const struct instruction *instruction, bool is_tail_jump)
{
    if (instruction->is_probeable)
        vector_push(&body->exits,
                    (struct exit_placement){instruction->address, instruction->is_emulated, is_tail_jump});
    else
        body->unprobeable_exit = instruction->address;
}

/* A probe on a conditional jump would fire when it is not taken too, so it goes where the jump lands. */
static void add_exit_at_target(struct exploration *exploration, const struct instruction *branch)
{
    AUTO_CODE struct code code =
        code_read(exploration->binary, branch->target, branch->target + LONGEST_INSTRUCTION);
    struct instruction landing;
    if (code_decode(&code, branch->target, &landing))
        add_exit(exploration->body, &landing, true);
    else
        exploration->body->unprobeable_exit = branch->address;
}

static void visit_direct_jump(struct exploration *exploration, const struct part *part,
                              const struct instruction *jump)
{
    struct function_body *body = exploration->body;
    uint64_t destination = part_contains(part, jump->target)
                               ? jump->target
                               : function_jump_destination(exploration->binary, jump);
    if (destination >= exploration->function->address)
        body->first_jump_target = MIN(body->first_jump_target, destination);
    if (destination > exploration->function->address)
        body->first_inner_target = MIN(body->first_inner_target, destination);
    if (follow(exploration, destination) || is_inside_frame(exploration, jump->address))
        return;
    if (jump->flow == FLOW_JUMP)
        add_exit(body, jump, true);
    else
        add_exit_at_target(exploration, jump);
}

static const struct instruction *last_writer(const instructions *list, const struct instruction *user,
                                             unsigned number, size_t max_distance)
{
    for (size_t distance = 0; number != NO_REGISTER && distance < max_distance && user > list->items;
         distance++)
        if ((--user)->written & REGISTER_BIT(number) && user->written != UINT64_MAX)
            return user;
    return NULL;
}

/* A table of labels points into the function, where one of functions points at their starts. */
static bool reads_label(struct exploration *exploration, const instructions *list,
                        const struct instruction *load)
{
    const struct instruction *base = last_writer(list, load, load->table_register, (size_t)LOOK_BACK * 32);
    uint64_t table = base ? base->reference : load->reference, label;
    if (!load->reads_table || !table ||
        binary_read(exploration->binary, table, &label, sizeof(label)) != sizeof(label))
        return false;
    const struct symbol *symbol = binary_function_at(exploration->binary, label);
    if (symbol && strstr(symbol->name, ".cold"))
        return true;
    return is_in_known_part(exploration, label) && !(symbol && symbol->address == label) &&
           label != list->items[0].address;
}

static bool is_switch(struct exploration *exploration, const instructions *list,
                      const struct instruction *jump)
{
    if (jump->is_switch)
        return true;
    const struct instruction *source = last_writer(list, jump, jump->jump_register, LOOK_BACK);
    return (source && source->adds_registers) || reads_label(exploration, list, source ?: jump);
}

static void visit_indirect_jump(struct exploration *exploration, const instructions *list,
                                const struct instruction *jump)
{
    if (is_inside_frame(exploration, jump->address))
        exploration->body->has_jump_in_frame |= part_contains(&exploration->parts[0], jump->address);
    else if (is_switch(exploration, list, jump))
        exploration->body->has_frameless_switch |= part_contains(&exploration->parts[0], jump->address);
    else if (!follow(exploration, function_jump_destination(exploration->binary, jump)))
        add_exit(exploration->body, jump, true);
}

static int compare_address(const void *address, const void *instruction)
{
    return COMPARE(*(const uint64_t *)address, ((const struct instruction *)instruction)->address);
}

static bool is_boundary(const struct code *code, const instructions *list, uint64_t address)
{
    /* Older C libraries jump over a lock prefix while there is only one thread. */
    uint64_t before = address - 1;
    return bsearch(&address, list->items, list->count, sizeof(*list->items), compare_address) ||
           (address > code->start && code->bytes[before - code->start] == LOCK_PREFIX &&
            bsearch(&before, list->items, list->count, sizeof(*list->items), compare_address));
}

/* Data among the instructions would mislead us, and a probe on it would corrupt the program. */
static bool decode_part(struct binary *binary, const struct part *part, instructions *list)
{
    AUTO_CODE struct code code = code_read(binary, part->start, part->end);
    for (uint64_t next = part->start; next < part->end; next = instruction_end(vector_last(list)))
        if (!code_decode(&code, next, vector_add(list)))
            return false;
    vector_for_each(instruction, list) {
        if (instruction->reads_reference && part_contains(part, instruction->reference))
            return false;
        if (part_contains(part, instruction->target) && !is_boundary(&code, list, instruction->target))
            return false;
    }
    return list->count && is_boundary(&code, list, part->entered_at);
}

static int explore_part(struct exploration *exploration, const struct part *part)
{
    instructions list = {0};
    bool is_decoded = decode_part(exploration->binary, part, &list);
    for (size_t i = 0; is_decoded && i < list.count; i++) {
        const struct instruction *instruction = &list.items[i];
        if (instruction->flow == FLOW_RETURN)
            add_exit(exploration->body, instruction, false);
        else if (instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH)
            visit_direct_jump(exploration, part, instruction);
        else if (instruction->flow == FLOW_INDIRECT_JUMP)
            visit_indirect_jump(exploration, &list, instruction);
    }
    vector_free(&list);
    if (!is_decoded)
        return fail(-ENOEXEC,
                    "%s in %s has data, or unknown instructions, in the code at %#" PRIx64
                    "; probe one of its callers instead",
                    exploration->function->name, exploration->binary->path, part->start);
    return 0;
}

int function_body_explore(struct binary *binary, const struct symbol *function, struct function_body *body)
{
    *body = (struct function_body){.first_jump_target = UINT64_MAX, .first_inner_target = UINT64_MAX};
    struct exploration exploration = {.binary = binary, .function = function, .body = body};
    if (!add_part(&exploration,
                  (struct part){function->address, function_end(binary, function), function->address}))
        return fail(-ENOEXEC,
                    "%s in %s has no known size, or one over 4 MiB; probe one of its callers instead",
                    function->name, binary->path);
    /* A switch may be the only way into the cold part. */
    AUTO_FREE char *cold_name = xasprintf("%s.cold", function->name);
    const struct symbol *cold = binary_find_symbol(binary, cold_name);
    if (cold && cold->is_function)
        follow(&exploration, cold->address);
    for (size_t i = 0; i < exploration.part_count; i++)
        TRY(explore_part(&exploration, &exploration.parts[i]));
    return 0;
}

void function_body_free(struct function_body *body)
{
    vector_free(&body->exits);
}
