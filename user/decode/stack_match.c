#include "decode/stack_match.h"

#include "abi/step_reports.h"

enum {
    /* No fiber runs with less room than this left on its stack. */
    SURELY_ONE_STACK = 1 << 10,
    LARGE_FIBER_STACK = 1 << 20,
    SMALLEST_PAGE = 4096,
    MAX_REMEMBERED_COUNTS = 1 << 16
};

void stack_matcher_init(struct stack_matcher *matcher)
{
    matcher->calls = TABLE_OF(size_t);
}

void stack_matcher_deinit(struct stack_matcher *matcher)
{
    table_free(&matcher->calls);
}

size_t stack_count_calls(const struct decoded_process *process, struct stack_matcher *matcher,
                         const struct place *place, const struct open_step *step)
{
    if (!place->stack)
        return 0;
    stack_id stack = process_stack(process, place->stack);
    if (matcher->calls.count == MAX_REMEMBERED_COUNTS)
        table_free(&matcher->calls);
    bool is_new;
    size_t *calls = table_insert(&matcher->calls, hash_mix((uintptr_t)step->probe) + stack, &is_new);
    if (!is_new)
        return *calls;
    struct code_lookup *lookup = process->decoding->lookup;
    const struct probe *entries[STACK_MAX_DEPTH];
    for (size_t i = lookup->steps_in(lookup, process->key.slot, stack, entries, ARRAY_SIZE(entries));
         i-- > 0;)
        *calls += entries[i] == step->probe;
    return *calls;
}

/* A location's address is counted from its file, so only its place in its page can be compared. */
static bool may_be_at(const struct decoded_process *process, location_id location, uint64_t address)
{
    return (catalog_location(process->decoding->catalog, location)->address - address) % SMALLEST_PAGE == 0;
}

/* A function that has ended in a jump has no frame, but what it jumped to returns to the same caller. */
static bool may_have_jumped(const struct decoded_process *process, struct stack stack,
                            const struct open_step *step)
{
    for (uint32_t i = 0; i + 1 < stack.depth; i++)
        if (may_be_at(process, stack.locations[i], step->return_address - 1))
            return true;
    return false;
}

static const struct open_step *outermost_function(const struct context *context)
{
    vector_for_each(step, &context->steps)
        if (step->is_function)
            return step;
    return NULL;
}

/*
 * Many fibers' stacks end without saying so, and look just like code that cannot be unwound. But all of a
 * program's fibers start in the same code, so a walk that has stopped where the context's did is whole.
 */
static enum stack_match match_by_frames(const struct decoded_process *process, struct stack_matcher *matcher,
                                        const struct context *context, const struct place *place)
{
    bool has_entry = context->number != OWN_CONTEXT && context->last_address != REPORT_TOO_DEEP;
    if (!place->stack)
        return has_entry && place->last_address && place->last_address == context->last_address
                   ? MATCH_NO
                   : MATCH_UNSURE;
    const struct open_step *step = outermost_function(context);
    if (step && stack_count_calls(process, matcher, place, step))
        return MATCH_YES;
    struct stack stack = catalog_stack(process->decoding->catalog, process_stack(process, place->stack));
    bool is_at_entry = has_entry && stack.depth &&
                       may_be_at(process, stack.locations[stack.depth - 1], context->last_address);
    /* User space has gone on from the end of a copy. */
    if (is_at_entry && place->end && !(place->stack & STACK_COPY_BIT))
        return MATCH_NO;
    bool is_whole = is_at_entry || !stack.truncated;
    return is_whole && step && !may_have_jumped(process, stack, step) ? MATCH_NO : MATCH_UNSURE;
}

enum stack_match stack_match(const struct decoded_process *process, struct stack_matcher *matcher,
                             const struct context *context, const struct place *place, bool holds_others)
{
    if (!context->steps.count)
        return MATCH_NO;
    if (place->end == context->end)
        return MATCH_YES;
    uint64_t reach = place_reach(place), innermost = vector_last(&context->steps)->sp;
    if (!context->is_whole && reach > context->end && place->sp <= context->end + SURELY_ONE_STACK)
        return MATCH_YES;
    if (place->is_whole)
        return MATCH_NO;
    bool is_above = reach > context->end;
    if (!is_above && reach + SURELY_ONE_STACK >= innermost &&
        (!holds_others || place->sp <= innermost + SURELY_ONE_STACK))
        return MATCH_YES;
    /* The same function on a higher stack is another fiber's step, unless this is a signal's handler. */
    if (is_above && context->number != OWN_CONTEXT)
        return MATCH_NO;
    enum stack_match match = match_by_frames(process, matcher, context, place);
    bool is_far = is_above || reach + LARGE_FIBER_STACK < innermost;
    return match == MATCH_UNSURE && is_far ? MATCH_UNLIKELY : match;
}
