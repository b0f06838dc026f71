/*
 * Unwinds user stacks by rules that user space has taken from .eh_frame. The functions that are not
 * static are verified once, apart from their callers, which keeps loading quick.
 */
#include "runtime.bpf.h"

SHARED_ARRAY(rules, struct unwind_rule, MAX_RULES);
SHARED_ARRAY(rule_rows, struct rule_row, MAX_RULE_ROWS);

/* Written without a lock: `check` mixes the key with the rule, so a torn entry is only a miss. */
struct cached_rule {
    __u64 check, rule;
};

enum {
    RULE_CACHE_BITS = 15
};

SHARED_ARRAY(rule_cache, struct cached_rule, 1 << RULE_CACHE_BITS);

struct search {
    __u64 wanted;
    __u32 low, count;
};

/* Narrows to the last entry that starts at or before what is wanted. */
static __always_inline long halve(struct search *search, __u64 middle_start)
{
    __u32 half = search->count / 2;
    if (middle_start <= search->wanted)
        search->low += half;
    search->count -= half;
    return search->count <= 1;
}

static long search_mappings(__u32 round, struct search *search)
{
    const struct code_mapping *middle = array_at(&code_mappings, search->low + search->count / 2);
    return middle ? halve(search, middle->start) : 1;
}

static long search_rows(__u32 round, struct search *search)
{
    const struct rule_row *middle = array_at(&rule_rows, search->low + search->count / 2);
    return middle ? halve(search, middle->address) : 1;
}

enum {
    SEARCH_ROUNDS = 32,
    LARGEST_TRUSTED_FRAME = 8 << 20
};

static __always_inline struct unwind_rule rule_on_trust(void)
{
    struct unwind_rule rule = UNWIND_FRAME_POINTER_RULE;
    rule.flags |= UNWIND_ON_TRUST;
    return rule;
}

/* Turns a search of a directory into one of a block's rows. False if that block has not been converted. */
static __always_inline bool narrow_to_block(struct search *search)
{
    __u64 index = search->wanted >> ROW_BLOCK_BITS;
    const volatile union row_block *entry = array_at(&rule_rows, search->low + index);
    if (!entry || index >= search->count)
        return false;
    union row_block block = {.word = entry->word};
    search->low = block.first_row;
    search->count = block.row_count;
    return block.row_count;
}

/* Sets walk->rule, and returns whether that will still be right later. */
__noinline int unwind_find_rule(struct walk *walk, __u64 address)
{
    if (!walk)
        return false;
    walk->rule = (struct unwind_rule){.kind = UNWIND_UNSUPPORTED};
    struct search search = {address, (__u32)walk->layout >> LAYOUT_COUNT_BITS,
                            walk->layout & LAYOUT_MAX_MAPPINGS};
    if (!search.count)
        return false;
    bpf_loop(SEARCH_ROUNDS, search_mappings, &search, 0);
    const struct code_mapping *mapping = array_at(&code_mappings, search.low);
    if (!mapping || address < mapping->start || address >= mapping->end)
        return false;

    search = (struct search){address - mapping->base, mapping->first_row,
                             mapping->row_count_and_kind >> MAPPING_KIND_BITS};
    switch ((enum mapping_kind)(mapping->row_count_and_kind & MAPPING_KIND_MASK)) {
    case MAPPING_NO_ROWS:
        return true;
    case MAPPING_FRAME_POINTER:
        walk->rule = rule_on_trust();
        return true;
    case MAPPING_OPAQUE:
        walk->rule.kind = UNWIND_NONE;
        return true;
    case MAPPING_BLOCKS:
        if (!narrow_to_block(&search))
            return false;
        break;
    case MAPPING_ROWS:
        break;
    }
    bpf_loop(SEARCH_ROUNDS, search_rows, &search, 0);
    const struct rule_row *row = array_at(&rule_rows, search.low);
    walk->rule = rule_on_trust();
    if (!row || row->address > search.wanted)
        return true;
    const struct unwind_rule *rule = array_at(&rules, row->rule);
    if (rule && rule->kind != UNWIND_NONE)
        walk->rule = *rule;
    return true;
}

static __always_inline void load_rule(struct walk *walk, __u64 address)
{
    __u64 key = address ^ walk->layout_key, *rule = (__u64 *)&walk->rule;
    volatile struct cached_rule *cached =
        array_at(&rule_cache, key * 0x9e3779b97f4a7c15 >> (64 - RULE_CACHE_BITS));
    if (!cached)
        return;
    *rule = cached->rule;
    if (cached->check == (key ^ mix(*rule)))
        return;
    if (unwind_find_rule(walk, address)) {
        cached->rule = *rule;
        cached->check = key ^ mix(*rule);
    }
}

/* Copies from the word upwards, which is where a walk goes. If it cannot be read, the walk ends. */
__noinline int unwind_load_window(struct walk *walk, __u64 address)
{
    if (!walk)
        return 0;
    __u64 offset = address % WINDOW_SIZE;
    walk->window_start = address;
    walk->window_size = WINDOW_SIZE - offset;
    if (address % 8 ||
        bpf_probe_read_user((char *)walk->window + offset, WINDOW_SIZE - offset, (void *)address) != 0)
        walk->status = WALK_SHORT;
    return 0;
}

static __always_inline __u64 read_stack(struct walk *walk, __u64 address)
{
    if (address - walk->window_start >= walk->window_size || address % 8)
        unwind_load_window(walk, address);
    __u64 offset = address;
    barrier_var(offset);
    return *(__u64 *)((char *)walk->window + (offset & (WINDOW_SIZE - 8)));
}

/* Puts back the return address that a return probe replaced in the frame just left. */
__noinline int unwind_undo_hijack(struct walk *walk)
{
    if (!walk)
        return 0;
    struct return_instance *instance = bpf_get_current_task_btf()->utask->return_instances;
    for (int i = 0; i < 8 && instance; i++, instance = instance->next) {
        if (instance->stack == walk->sp - CALL_PUSHES) {
            walk->ip = strip_signature(instance->orig_ret_vaddr);
            return 0;
        }
    }
    walk->status = WALK_SHORT;
    return 0;
}

__noinline int unwind_leave_signal_frame(struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 frame = walk->sp;
    walk->fp = read_stack(walk, frame + SIGNAL_FP);
    walk->link = read_stack(walk, frame + SIGNAL_LINK);
    walk->sp = read_stack(walk, frame + SIGNAL_SP);
    walk->ip = read_stack(walk, frame + SIGNAL_IP);
    walk->is_interrupted = walk->knows_fp = true;
    return 0;
}

static __always_inline void leave_frame(struct walk *walk, __u64 cfa)
{
    __u8 flags = walk->rule.flags;
    __u64 saved = cfa + walk->rule.saved_offset - (flags & UNWIND_SAVED_LOW ? walk->rule.cfa_offset : 0);
    /* Only a function that has called nothing can have an empty frame, or its return address in x30. */
    bool is_leaf = !CALL_PUSHES && !(flags & UNWIND_LINK_SAVED);
    bool is_misplaced = (cfa < walk->sp + !is_leaf && !(flags & UNWIND_SWITCHES_STACK)) ||
                        (flags & UNWIND_ON_TRUST && cfa - walk->sp - 16 > LARGEST_TRUSTED_FRAME);
    if (is_misplaced || (is_leaf && !walk->is_interrupted)) {
        walk->status = WALK_SHORT;
        return;
    }
    if (flags & UNWIND_FP_SAVED) {
        walk->fp = read_stack(walk, saved);
        walk->knows_fp = true;
    } else if (flags & UNWIND_FP_LOST) {
        walk->knows_fp = false;
    }
    walk->ip = strip_signature(is_leaf ? walk->link : read_stack(walk, CALL_PUSHES ? cfa - 8 : saved + 8));
    walk->sp = cfa;
    walk->is_interrupted = (flags & UNWIND_INTERRUPTS) != 0;
}

/* Whether the bytes before a supposed return address could be a call. */
static __always_inline bool follows_call(__u64 ip)
{
    __u8 bytes[8];
    if (bpf_probe_read_user(bytes, sizeof(bytes), (void *)ip - sizeof(bytes)) != 0)
        return false;
    return !CALL_PUSHES || bytes[3] == 0xe8 || bytes[6] == 0xff || bytes[5] == 0xff || bytes[4] == 0xff ||
           bytes[2] == 0xff || bytes[1] == 0xff;
}

/* For the rare steps that are on trust, that follow such a one, or that lead to another stack. */
__noinline int unwind_weigh_rule(struct walk *walk)
{
    if (!walk)
        return 0;
    /* A register that was no frame pointer leads anywhere, and would cost a copy of the stack each time. */
    if (walk->came_on_trust && walk->rule.kind == UNWIND_UNSUPPORTED && !follows_call(walk->ip))
        walk->rule.kind = UNWIND_NONE;
    walk->came_on_trust = (walk->rule.flags & UNWIND_ON_TRUST) != 0;
    if (!(walk->rule.flags & (UNWIND_ON_TRUST | UNWIND_SWITCHES_STACK)))
        return 0;
    if (!walk->is_for_sending)
        walk->rule.kind = UNWIND_NONE;
    else if (!walk->end)
        walk->end = walk->sp;
    return 0;
}

/* Adds the frame at walk->ip, and moves to its caller. */
__noinline int unwind_step(struct walk *walk)
{
    if (!walk)
        return WALK_SHORT;
    if (!walk->ip) /* how several fiber libraries end a stack */
        return walk->status = walk->stack.depth && !walk->came_on_trust ? WALK_WHOLE : WALK_SHORT;
    if (walk->ip == walk->trampoline) {
        unwind_undo_hijack(walk);
        if (walk->status != WALK_GOING)
            return walk->status;
    }
    __u64 address = walk->ip - !walk->is_interrupted, depth = walk->stack.depth;
    if (depth >= STACK_MAX_DEPTH)
        return walk->status = WALK_SHORT;
    walk->stack.addresses[depth] = address;
    load_rule(walk, address);
    if (walk->came_on_trust || walk->rule.flags & (UNWIND_ON_TRUST | UNWIND_SWITCHES_STACK))
        unwind_weigh_rule(walk);
    __u8 kind = walk->rule.kind;
    if (kind == UNWIND_UNSUPPORTED || (kind == UNWIND_FROM_FP && !walk->knows_fp))
        return walk->status = WALK_NEEDS_COPY;
    walk->stack.depth++;
    walk->hash = mix(walk->hash ^ address);

    __u64 cfa = (kind == UNWIND_FROM_FP ? walk->fp : walk->sp) + walk->rule.cfa_offset;
    if (kind == UNWIND_PLT)
        cfa = walk->sp + ((__s32)(walk->ip & 15) >= walk->rule.cfa_offset ? 16 : 8);
    if (kind == UNWIND_FROM_SP || kind == UNWIND_FROM_FP || kind == UNWIND_PLT)
        leave_frame(walk, cfa);
    else if (kind == UNWIND_SIGNAL)
        unwind_leave_signal_frame(walk);
    else if (kind == UNWIND_GO_CALL_TO_C || kind == UNWIND_GO_SYSTEM_STACK)
        unwind_leave_go_stack(walk);
    else
        walk->status = kind == UNWIND_OUTERMOST ? WALK_WHOLE : WALK_SHORT;
    return walk->status;
}

/* Several to a round, as a processor's mitigations can make each return from a callback slow. */
enum {
    STEPS_PER_ROUND = 16
};

static long take_steps(__u32 round, struct walk **walk)
{
    for (int i = 0; i < STEPS_PER_ROUND; i++)
        if (unwind_step(*walk) != WALK_GOING)
            return 1;
    return 0;
}

/* Counts the pages from the copy's start to the stack's end, which only a failed read shows. */
static __always_inline __u32 readable_pages(__u64 start)
{
    __u32 pages = 0;
    __u8 byte;
    while (pages < COPY_LARGE_PAGES &&
           bpf_probe_read_user(&byte, 1, (void *)start + (__u64)pages * COPY_PAGE) == 0)
        pages++;
    return pages;
}

static __always_inline void copy_registers(struct stack_copy_record *copy, const struct walk *walk,
                                           const struct user_registers *regs)
{
    copy->known_registers = 1ULL << REGISTER_IP | 1ULL << REGISTER_SP | (__u64)walk->knows_fp << REGISTER_FP;
    if (!walk->stack.depth) {
#pragma unroll
        for (int i = 0; i < REGISTER_COUNT; i++)
            bpf_probe_read_kernel(&copy->registers[i], 8, (const __u64 *)regs + register_index(i));
        copy->known_registers = (1ULL << REGISTER_COUNT) - 1;
    }
    copy->registers[REGISTER_IP] = walk->ip;
    copy->registers[REGISTER_SP] = walk->sp;
    copy->registers[REGISTER_FP] = walk->fp;
}

/* Sends the memory from `start` with the frames found so far. Returns whether there was room. */
__noinline int unwind_send_copy(struct walk *walk, __u64 start, __u32 pages)
{
    if (!walk)
        return false;
    struct stack_copy_record *copy;
    __u64 size = (__u64)pages * COPY_PAGE;
    barrier_var(size);
    if (size <= COPY_SMALL_PAGES * COPY_PAGE)
        copy = bpf_ringbuf_reserve(&stack_ring, sizeof(*copy) + COPY_SMALL_PAGES * COPY_PAGE, 0);
    else if (size <= COPY_LARGE_PAGES * COPY_PAGE)
        copy = bpf_ringbuf_reserve(&stack_ring, sizeof(*copy) + COPY_LARGE_PAGES * COPY_PAGE, 0);
    else
        return false;
    if (!copy)
        return false;
    bpf_probe_read_kernel(&copy->stack, sizeof(copy->stack), &walk->stack);
    copy->stack.record.type = RECORD_STACK_COPY;
    copy->stack.record.flags = walk->is_interrupted ? 0 : STACK_AT_RETURN_ADDRESS;
    copy->start = start;
    copy->size = bpf_probe_read_user(copy->bytes, size, (void *)start) == 0 ? size : 0;

    struct task_struct *task = bpf_get_current_task_btf();
    copy_registers(copy, walk, task_registers(task));
    copy->trampoline = walk->trampoline;
    /* A load through a null kernel pointer gives 0. */
    struct return_instance *instance = task->utask->return_instances;
#pragma unroll
    for (int i = 0; i < COPY_HIJACKS; i++, instance = instance->next) {
        copy->hijacks[i].sp = instance->stack;
        copy->hijacks[i].return_address = instance->orig_ret_vaddr;
    }
    /* The sooner the reader looks at the process's mappings, the fewer copies follow. */
    bpf_ringbuf_submit(copy, 0);
    return true;
}

/* Puts the interpreter's frames after the native ones, of which the outermost may have to make room. */
__noinline int unwind_add_interpreted(struct walk *walk)
{
    if (!walk)
        return 0;
    __u64 count = walk->stack.interpreted_depth, depth = walk->stack.depth;
    if (!count || count > INTERPRETED_MAX_DEPTH)
        return 0;
    /* The verifier wants room for as many as there could be. */
    if (depth > STACK_MAX_DEPTH - INTERPRETED_MAX_DEPTH) {
        walk->stack.depth = depth = STACK_MAX_DEPTH - INTERPRETED_MAX_DEPTH;
        walk->status = WALK_SHORT;
    }
    bpf_probe_read_kernel(&walk->stack.addresses[depth], count * 8, walk->interpreted);
    return 0;
}

static __always_inline bool hand_over(struct walk *walk, struct globals *globals,
                                      const struct user_registers *regs, enum walk_start start)
{
    /* Copies are large, and must leave room for the stacks that BPF did finish. */
    if (ring_is_filled(globals, RING_STACK, 6))
        return false;
    /* An unusual rule may need any register, and only the innermost frame has them all. */
    if (walk->sp - regs->sp < COPY_SMALL_PAGES * COPY_PAGE)
        walk_rewind(walk, regs, start);
    unwind_add_interpreted(walk);
    if (walk->status != WALK_NEEDS_COPY)
        return false;
    const __u64 red_zone = 128;
    __u64 from = (walk->sp - red_zone) & ~(__u64)(COPY_PAGE - 1);
    __u32 pages = readable_pages(from);
    if (!pages) {
        from += COPY_PAGE;
        pages = readable_pages(from);
    }
    walk->stack.reference = STACK_COPY_BIT | next_id(globals);
    return unwind_send_copy(walk, from, pages);
}

static __always_inline void send_once(struct walk *walk, struct globals *globals)
{
    struct stack_record *stack = &walk->stack;
    unwind_add_interpreted(walk);
    __u64 depth = stack->depth + stack->interpreted_depth;
    stack->record.flags = walk->status == WALK_WHOLE ? STACK_WHOLE : 0;
    __u64 hash = mix(mix(walk->hash) ^ (depth << 1 | stack->record.flags));
    stack->reference = (hash & ~STACK_COPY_BIT) | 1ULL << 62;
    __u64 *sent = sent_entry(stack->reference);
    if (!sent || *sent == stack->reference)
        return;
    /* Linux 6.1 must see the bound on the very register that the size is made from. */
    barrier_var(depth);
    if (depth > STACK_MAX_DEPTH)
        return;
    if (bpf_ringbuf_output(&stack_ring, stack, __builtin_offsetof(struct stack_record, addresses) + depth * 8,
                           wakeup_flag(globals, RING_STACK)) == 0) {
        *sent = stack->reference;
    } else {
        stack->reference = 0;
        count_lost(globals, LOSS_STACK);
    }
}

static __always_inline void begin_stack(struct walk *walk, const struct process_state *process, __u32 tid,
                                        __u32 slot)
{
    __u64 image = process->inherited.image;
    walk->hash = mix(mix(process->serial) + image) + process->hooks.stack_salt;
    walk->stack.image = image;
    walk->stack.record = (struct record){.tid = tid, .slot = slot, .type = RECORD_STACK};
    walk->stack.depth = walk->stack.interpreted_depth = walk->stack.lacks_interpreted = 0;
    walk->stack.code_salt = mix(process->serial);
}

__noinline int unwind_current(struct walk *walk, __u32 start, __u32 tid, __u32 slot)
{
    if (!walk)
        return 0;
    walk->stack.reference = 0;
    struct globals *globals = array_at(&global_state, 0);
    if (!globals)
        return 0;
    const struct process_state *process = array_at(&processes, slot);
    if (!process)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    const struct user_registers *regs = task_registers(task);

    walk_begin(walk, task, layout_of(process), start);
    walk->is_for_sending = true;
    walk->end = 0;
    begin_stack(walk, process, tid, slot);

    struct walk *argument = walk;
    bpf_loop(STACK_MAX_DEPTH / STEPS_PER_ROUND + 1, take_steps, &argument, 0);
    walk->end = walk->end ?: walk->sp | (walk->status == WALK_WHOLE ? STACK_END_IS_WHOLE : 0);
    runtimes_on_stack(walk, slot);
    if (walk->status != WALK_NEEDS_COPY || !hand_over(walk, globals, regs, start))
        send_once(walk, globals);
    return 0;
}

__noinline __u32 unwind_lock_holder(struct walk *walk, __u64 lock, __u32 tid, __u32 slot)
{
    if (!walk)
        return 0;
    walk->stack.reference = 0;
    struct globals *globals = array_at(&global_state, 0);
    if (!globals)
        return 0;
    const struct process_state *process = array_at(&processes, slot);
    if (!process)
        return 0;
    begin_stack(walk, process, tid, slot);
    __u32 holder = runtimes_find_holder(walk, slot, lock);
    if (holder && walk->stack.interpreted_depth)
        send_once(walk, globals);
    return holder;
}
