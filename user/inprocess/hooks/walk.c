/*
 * Walks a thread's stack, and gives the same frames as bpf/unwind.bpf.c would.
 *
 * Most of a stack is as it was at the thread's last allocation. So the walk ends at the first frame that it
 * knows, if every word of the stack by which it once went on from there is unchanged. Those loads do not
 * depend on each other, and are several times quicker than steps.
 */
#include "inprocess/hooks/stub.h"

static inline uint64_t word_at(uint64_t address)
{
    return *(const uint64_t *)address;
}

/* As a word, or 0. The compiler would take a union apart and put it together again, through the stack. */
static inline uint64_t find_rule(uint64_t address, uint64_t salt)
{
    uint64_t key = hook_mix(address ^ salt);
    const union hook_rule *ways = &hook_pool.rules[hook_rule_index(key)];
    for (int i = 0; i < HOOK_RULE_WAYS; i++) {
        uint64_t word = __atomic_load_n(&ways[i].word, __ATOMIC_RELAXED);
        if ((union hook_rule){.word = word}.check == hook_rule_check(key))
            return word;
    }
    return 0;
}

/* The innermost of the first `count` frames that no longer leads to the caller that it had; or 0. */
static inline uint32_t find_change(const struct known_frame *frames, uint32_t count)
{
    for (uint32_t i = count - 1; i > 0; i--) {
        const struct known_frame *caller = &frames[i - 1];
        if (word_at(caller->sp - 8) != caller->ip ||
            (frames[i].fp_slot && word_at(frames[i].fp_slot) != caller->fp))
            return i;
    }
    return 0;
}

/* The new frames lie at the end of the array, innermost last. They move down to follow the `kept` ones. */
static inline uint32_t join(struct known_frame *frames, uint32_t kept, uint32_t first_new, uint64_t seed)
{
    uint64_t hash = kept ? frames[kept - 1].hash : seed;
    bool caller_needs_fp = kept && frames[kept - 1].needs_fp;
    for (uint32_t i = first_new; i < HOOK_MAX_DEPTH; i++) {
        const struct known_frame *from = &frames[i];
        struct known_frame *to = &frames[kept++];
        uint64_t fp_slot = from->fp_slot;
        to->sp = from->sp;
        to->ip = from->ip;
        to->fp = from->fp;
        to->hash = hash = hook_mix(hash ^ from->ip);
        to->fp_slot = caller_needs_fp ? fp_slot : 0;
        to->needs_fp = caller_needs_fp = from->needs_fp || (caller_needs_fp && !fp_slot);
    }
    return kept;
}

static inline enum walk_result finish(struct hook_thread *thread, uint32_t kept, uint32_t first_new,
                                      struct hook_report *report)
{
    struct known_frame *frames = walk_frames(thread);
    uint32_t depth = thread->depth = join(frames, kept, first_new, thread->walk_key);
    /* As in BPF's references, one of the top two bits is set. */
    report->stack = (hook_mix(frames[depth - 1].hash) & ~STACK_COPY_BIT) | 1ULL << 62;
    report->stack_end = thread->stack_end;
    return WALK_DONE;
}

enum walk_result walk_stack(struct hook_thread *thread, struct walk_origin origin, struct hook_report *report)
{
    uint64_t sp = origin.sp, ip = origin.ip, fp = origin.fp;
    uint64_t top = threads_stack_top(thread, sp), salt = SETTING(rule_salt);
    if (!top || !ip || sp % 8)
        return WALK_IMPOSSIBLE;
    struct known_frame *frames = walk_frames(thread);
    uint64_t key = thread->token + salt;
    uint32_t known = thread->walk_key == key ? thread->depth % (HOOK_MAX_DEPTH + 1) : 0;
    if (known && frames[0].sp > top)
        known = 0;
    thread->walk_key = key;
    thread->depth = 0;
    for (uint32_t first_new = HOOK_MAX_DEPTH; first_new;) {
        while (known && frames[known - 1].sp < sp)
            known--;
        const struct known_frame *match = known ? &frames[known - 1] : NULL;
        if (match && match->sp == sp && match->ip == ip && (!match->needs_fp || match->fp == fp)) {
            uint32_t changed = find_change(frames, known);
            if (!changed)
                return finish(thread, known, first_new, report);
            known = changed;
        }
        first_new--;
        known = known < first_new ? known : first_new;
        union hook_rule rule = {.word = find_rule(ip - 1, salt)};
        uint64_t cfa = (rule.kind == HOOK_RULE_FROM_FP ? fp : sp) + (uint64_t)rule.cfa_offset * 8;
        uint64_t fp_slot = rule.fp_below_cfa ? cfa - (uint64_t)rule.fp_below_cfa * 8 : 0;
        struct known_frame *added = &frames[first_new];
        added->sp = sp;
        added->ip = ip;
        added->fp = fp;
        added->fp_slot = fp_slot;
        added->needs_fp = rule.kind == HOOK_RULE_FROM_FP;
        if (rule.kind == HOOK_RULE_WHOLE || rule.kind == HOOK_RULE_SHORT) {
            thread->stack_end = sp | (rule.kind == HOOK_RULE_WHOLE ? STACK_END_IS_WHOLE : 0);
            return finish(thread, 0, first_new, report);
        }
        if (!rule.kind)
            return WALK_LACKS_RULE;
        if (rule.kind > HOOK_RULE_FROM_FP || cfa <= sp || cfa > top || cfa % 8 || (fp_slot && fp_slot < sp))
            return WALK_IMPOSSIBLE;
        fp = fp_slot ? word_at(fp_slot) : fp;
        ip = word_at(cfa - 8);
        sp = cfa;
        if (!ip)
            return WALK_IMPOSSIBLE;
    }
    return WALK_IMPOSSIBLE;
}
