#include "binary/early_exits.h"

#include "base/text.h"
#include "binary/cfi.h"

enum {
    MOST_BYTES = 32 << 10, /* of a part */
    MOST_PARTS = 4,
    UNREACHED = INT32_MIN,
    UNKNOWN_DEPTH = -1
};

struct node {
    struct instruction instruction;
    struct node *next[2]; /* where it falls through to, and where it jumps to; or NULL */
    int32_t depth;        /* of the stack before it, below the entry's */
    bool is_light;        /* it does no work worth timing */
    bool is_in_tail, is_chosen, is_before_chosen, is_after_chosen;
};

typedef VECTOR(struct node) nodes;

static struct node *node_at(const nodes *graph, uint64_t address)
{
    vector_for_each(node, graph)
        if (node->instruction.address == address)
            return node;
    return NULL;
}

static void add_part(struct binary *binary, const struct symbol *part, nodes *graph)
{
    instruction_list list =
        part->size <= MOST_BYTES ? clues_instructions(binary, part) : (instruction_list){0};
    vector_for_each(instruction, &list)
        vector_push(graph, (struct node){*instruction, .depth = UNREACHED});
    vector_free(&list);
}

static bool is_direct_jump(const struct instruction *instruction)
{
    return instruction->flow == FLOW_JUMP || instruction->flow == FLOW_BRANCH;
}

static void link_node(struct binary *binary, nodes *graph, struct node *node)
{
    const struct instruction *instruction = &node->instruction;
    const char *callee = clues_import_called(binary, instruction) ?: "";
    bool is_fatal = strcmp(callee, "__stack_chk_fail") == 0;
    bool falls_through = instruction->flow == FLOW_NEXT || instruction->flow == FLOW_BRANCH ||
                         (instruction->flow == FLOW_CALL && !is_fatal);
    if (falls_through && node < vector_last(graph) &&
        node[1].instruction.address == instruction_end(instruction))
        node->next[0] = node + 1;
    node->is_light = instruction->flow != FLOW_CALL || is_fatal || strcmp(callee, "free") == 0 ||
                     text_starts_with(callee, "_ZdlPv");
}

/* With the cold parts that it jumps to. False if it may go where we cannot follow. */
static bool read_graph(struct binary *binary, const struct symbol *function, nodes *graph)
{
    add_part(binary, function, graph);
    for (size_t i = 0, parts = 1; i < graph->count; i++) {
        struct instruction instruction = graph->items[i].instruction;
        if (instruction.flow == FLOW_INDIRECT_JUMP)
            return false;
        if (!is_direct_jump(&instruction) || node_at(graph, instruction.target))
            continue;
        const struct interval *part = cfi_function_at(binary, instruction.target);
        if (!part || ++parts > MOST_PARTS)
            return false;
        add_part(binary, &(struct symbol){.address = part->start, .size = part->end - part->start}, graph);
    }
    vector_for_each(node, graph) {
        link_node(binary, graph, node);
        if (is_direct_jump(&node->instruction) && !(node->next[1] = node_at(graph, node->instruction.target)))
            return false;
    }
    return graph->count;
}

/* Ways that disagree leave it unknown. A call that never returns can make them seem to. */
static bool pass_depth_on(const struct node *node)
{
    const struct instruction *instruction = &node->instruction;
    int32_t depth = node->depth;
    if (instruction->flow == FLOW_NEXT && depth != UNKNOWN_DEPTH)
        depth = instruction->sp_change == SP_ADDED && llabs(instruction->sp_offset) < 1 << 16
                    ? MAX(depth - instruction->sp_offset, UNKNOWN_DEPTH)
                    : UNKNOWN_DEPTH;
    bool has_changed = false;
    for (size_t i = 0; i < ARRAY_SIZE(node->next); i++) {
        struct node *next = node->next[i];
        if (!next || next->depth == depth || next->depth == UNKNOWN_DEPTH)
            continue;
        next->depth = next->depth == UNREACHED ? depth : UNKNOWN_DEPTH;
        has_changed = true;
    }
    return has_changed;
}

static bool joins_tail(const struct node *node)
{
    return !node->is_in_tail && node->is_light && (!node->next[0] || node->next[0]->is_in_tail) &&
           (!node->next[1] || node->next[1]->is_in_tail);
}

static void find_depths_and_tail(nodes *graph)
{
    graph->items[0].depth = 0;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        vector_for_each(node, graph)
            has_changed |= node->depth != UNREACHED && pass_depth_on(node);
        for (size_t i = graph->count; i-- > 0;)
            if (joins_tail(&graph->items[i]))
                has_changed = graph->items[i].is_in_tail = true;
    }
}

/* From a way into the tail, takes its first branch or call, or else its last jump. */
static bool choose_from(struct node *node)
{
    struct node *chosen = NULL;
    while (node->instruction.flow == FLOW_NEXT || node->instruction.flow == FLOW_JUMP) {
        chosen = node->instruction.flow == FLOW_JUMP ? node : chosen;
        node = node->next[0] ?: node->next[1];
        if (!node)
            return true;
    }
    if (node->instruction.flow != FLOW_RETURN && !node->next[0])
        return true; /* this way never returns */
    chosen = node->instruction.flow == FLOW_RETURN ? chosen : node;
    if (!chosen || !chosen->instruction.is_emulated || chosen->depth < 0)
        return false;
    return chosen->is_chosen = true;
}

static bool leads_to_chosen(const struct node *node)
{
    return !node || node->is_chosen || node->is_before_chosen;
}

/* One from which every way to a return passes another is not needed. */
static void drop_needless(nodes *graph)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        vector_for_each(node, graph)
            if (node->is_in_tail && !node->is_before_chosen && node->instruction.flow != FLOW_RETURN &&
                leads_to_chosen(node->next[0]) && leads_to_chosen(node->next[1]))
                has_changed = node->is_before_chosen = true;
    }
    vector_for_each(node, graph)
        node->is_chosen &= !node->is_before_chosen;
}

/* Code that no jump reaches counts too, as it may handle an exception and then return. */
static bool choose(nodes *graph)
{
    vector_for_each(node, graph)
        for (size_t i = 0; !node->is_in_tail && i < ARRAY_SIZE(node->next); i++)
            if (node->next[i] && node->next[i]->is_in_tail && !choose_from(node->next[i]))
                return false;
    drop_needless(graph);
    return !graph->items[0].is_in_tail;
}

static bool can_end_twice(nodes *graph)
{
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        vector_for_each(node, graph)
            for (size_t i = 0; (node->is_chosen || node->is_after_chosen) && i < ARRAY_SIZE(node->next); i++)
                if (node->next[i] && !node->next[i]->is_after_chosen)
                    has_changed = node->next[i]->is_after_chosen = true;
    }
    vector_for_each(node, graph)
        if (node->is_chosen && node->is_after_chosen)
            return true;
    return false;
}

inner_placements early_exits_find(struct binary *binary, const struct symbol *function)
{
    inner_placements places = {0};
    nodes graph = {0};
    bool is_found = read_graph(binary, function, &graph);
    if (is_found)
        find_depths_and_tail(&graph);
    is_found = is_found && choose(&graph) && !can_end_twice(&graph);
    vector_for_each(node, &graph)
        if (is_found && node->is_chosen)
            vector_push(&places, (struct inner_placement){node->instruction.address, (uint32_t)node->depth});
    vector_free(&graph);
    return places;
}
