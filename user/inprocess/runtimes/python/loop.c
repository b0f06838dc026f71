/*
 * Steps before 3.12, by putting a function of ours in the place of the interpreter's loop (PEP 523). It is
 * then called for every frame, and jumps on to the real loop unless that frame is a step. From 3.12 it runs
 * once, to start the monitoring that costs other functions nothing.
 */
#include "abi/frame_steps.h"
#include "inprocess/runtimes/python/python.h"

enum {
    /* What a frame's state is kept in, and its value after a yield or an await. */
    STACK_TOP_IN_3_9 = 72,
    STATE_IN_3_10 = 108,
    STATE_BEFORE_FRAME_IN_3_11 = 5,
    SUSPENDED = -1,
    /* The rest are of 3.11. */
    FRAME_OWNER = 69,
    OWNED_BY_GENERATOR = 1,
    CODE_FIRST_TRACEABLE = 168,
    THREAD_RECURSION_LEFT = 32,
    THREAD_RECURSION_LIMIT = 36,
    HARMLESS_DEPTH = 16,
    MOST_DEPTH_ON_UNKNOWN_STACK = 48,
    MOST_STACK = 512 << 10
};

static void *run_frame(uint64_t thread, uint64_t frame, int is_throw);

static python_loop *real_loop(void)
{
    return (python_loop *)LAYOUT->loop;
}

static void replace_loop(uint64_t thread, python_loop *from, python_loop *to)
{
    uint64_t interp = python_field((const __u8 *)thread, LAYOUT->thread_interp);
    if (PYTHON(get_loop)(interp) == from)
        PYTHON(set_loop)(interp, to);
}

static bool has_started(const __u8 *frame, uint64_t code)
{
    if (LAYOUT->minor < 11)
        return python_int_field(frame, LAYOUT->frame_instruction) >= 0;
    uint64_t first = (uint64_t)python_int_field((const __u8 *)code, CODE_FIRST_TRACEABLE);
    return python_field(frame, LAYOUT->frame_instruction) >= code + LAYOUT->code_instructions + 2 * first;
}

/* Its generator keeps the frame, so that can still be read. */
static bool is_suspended(const __u8 *frame)
{
    if (LAYOUT->minor == 9)
        return python_field(frame, STACK_TOP_IN_3_9) != 0;
    return (int8_t)(LAYOUT->minor == 10 ? frame[STATE_IN_3_10] : frame[-STATE_BEFORE_FRAME_IN_3_11]) ==
           SUSPENDED;
}

__attribute__((noinline)) static void *run_step(uint64_t thread, uint64_t address, int is_throw,
                                                unsigned group)
{
    const __u8 *frame = (const __u8 *)address;
    uint64_t code = python_field(frame, LAYOUT->frame_code);
    unsigned suspends = steps_can_suspend(code) ? FRAME_SUSPENDS : 0;
    /* In 3.11 such a function runs once before it is first resumed, only to make its generator. */
    if (suspends && LAYOUT->minor == 11 && frame[FRAME_OWNER] != OWNED_BY_GENERATOR)
        return real_loop()(thread, address, is_throw);
    steps_report(group, PYTHON_TRAP_ENTER, code, address,
                 suspends | (suspends && has_started(frame, code) ? 0 : FRAME_AT_EDGE));
    void *result = real_loop()(thread, address, is_throw);
    unsigned ending = !result                           ? FRAME_AT_EDGE | FRAME_RAISED
                      : suspends && is_suspended(frame) ? 0
                                                        : FRAME_AT_EDGE;
    steps_report(group, PYTHON_TRAP_LEAVE, code, address, suspends | ending);
    return result;
}

/*
 * 3.11 runs a call from Python to Python without using the native stack, but only under its own loop. So a
 * deep recursion, or a small stack, could overflow under ours alone.
 */
static bool is_too_deep(uint64_t thread)
{
    const __u8 *state = (const __u8 *)thread;
    int depth =
        python_int_field(state, THREAD_RECURSION_LIMIT) - python_int_field(state, THREAD_RECURSION_LEFT);
    if (depth <= HARMLESS_DEPTH)
        return false;
    uint64_t sp = (uint64_t)__builtin_frame_address(0);
    struct hook_thread *own = threads_find_own();
    uint64_t top = own ? threads_stack_top(own, sp) : 0;
    if (!top)
        return depth > MOST_DEPTH_ON_UNKNOWN_STACK;
    return top - sp > MOST_STACK || top - sp > (top - threads_stack_bottom(own, sp)) / 4;
}

__attribute__((noinline)) static void *run_unseen(uint64_t thread, uint64_t frame, int is_throw,
                                                  unsigned group)
{
    steps_notice(PYTHON_TOO_DEEP);
    replace_loop(thread, run_frame, real_loop());
    void *result = group ? run_step(thread, frame, is_throw, group) : real_loop()(thread, frame, is_throw);
    if (python_wanted_groups())
        replace_loop(thread, real_loop(), run_frame);
    return result;
}

static void *run_frame(uint64_t thread, uint64_t frame, int is_throw)
{
    if (!python_wanted_groups()) {
        replace_loop(thread, run_frame, real_loop());
        return real_loop()(thread, frame, is_throw);
    }
    hook_globals.interpreter.slowed.calls++;
    unsigned group = steps_group_of(python_field((const __u8 *)frame, LAYOUT->frame_code));
    if (LAYOUT->minor == 11 && is_too_deep(thread))
        return run_unseen(thread, frame, is_throw, group);
    return group ? run_step(thread, frame, is_throw, group) : real_loop()(thread, frame, is_throw);
}

static void *run_first_frame(uint64_t thread, uint64_t frame, int is_throw)
{
    if (!is_throw && !PYTHON(has_error)()) {
        replace_loop(thread, run_first_frame, STATE->other_loop);
        monitoring_start();
    }
    return STATE->other_loop(thread, frame, is_throw);
}

void loop_hook(void)
{
    uint64_t thread = PYTHON(running_thread)();
    python_loop *now = PYTHON(get_loop)(python_field((const __u8 *)thread, LAYOUT->thread_interp));
    if (now == run_frame || now == run_first_frame)
        return;
    if (LAYOUT->minor >= 12) {
        STATE->other_loop = now;
        replace_loop(thread, now, run_first_frame);
    } else if (now == real_loop()) {
        replace_loop(thread, now, run_frame);
    } else {
        steps_notice(PYTHON_LOOP_IS_TAKEN);
    }
}
