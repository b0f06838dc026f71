/* What the rest of the stub asks of the interpreter. */
#include "inprocess/runtimes/python/python.h"

void interpreter_run_errand(void)
{
    if (!WANTED(is_on) || !PYTHON(running_thread)())
        return;
    if (WANTED(object_interval))
        objects_hook();
    if (WANTED(step_groups))
        loop_hook();
}

/*
 * Nothing can free the frames of a thread that holds the GIL. Those of any other are freed under it when the
 * interpreter ends, but it is the main thread that ends it.
 */
static bool are_frames_safe(uint64_t thread, bool is_main_thread)
{
    return PYTHON(running_thread)() == thread || (is_main_thread && !PYTHON(is_finalizing)());
}

__attribute__((force_align_arg_pointer)) bool interpreter_read_frames(bool is_main_thread,
                                                                      struct interpreted_stack *stack)
{
    uint64_t thread = PYTHON(own_thread)(), running = PYTHON(running_thread)();
    /* A thread in a subinterpreter has a state that only the second of those knows. */
    if (running && running != thread && LAYOUT->minor >= 12)
        return false;
    if (!thread)
        return true;
    if (!are_frames_safe(thread, is_main_thread))
        return false;
    struct python_frame frame;
    uint64_t address = python_top_frame(NULL, LAYOUT, thread), hash = 0;
    /* Before 3.12 the running state may be any thread's, so only the lack of frames shows a subinterpreter.
     */
    if (!address)
        return running == thread;
    uint32_t depth = 0;
    for (int steps = 0; address && depth < INTERPRETED_MAX_DEPTH && steps <= 2 * INTERPRETED_MAX_DEPTH;
         steps++, address = frame.previous) {
        if (!python_read_frame(NULL, LAYOUT, address, &frame))
            return false;
        if (!frame.is_shim)
            stack->frames[depth++] = interpreted_frame(frame.code.key, frame.instruction, frame.is_entry);
        else if (depth)
            stack->frames[depth - 1] |= INTERPRETED_ENTRY;
        hash = python_mix(hash, depth ? stack->frames[depth - 1] : 0);
    }
    stack->hash = hash;
    stack->depth = depth;
    stack->is_cut = address != 0;
    return true;
}
