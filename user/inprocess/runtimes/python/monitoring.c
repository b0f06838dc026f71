/*
 * Steps from 3.12, as a tool of sys.monitoring (PEP 669). Each place in a function that is no step calls us
 * once, is told to stop, and then runs at full speed.
 */
#include "abi/frame_steps.h"
#include "inprocess/runtimes/python/python.h"

enum {
    METH_FASTCALL = 0x80,
    /* The others are meant for debuggers, coverage tools, profilers and optimizers. */
    FIRST_FREE_TOOL = 3,
    LAST_FREE_TOOL = 4
};

/* X(index, the event, its trap, its flags, whether it can be turned off for one place) */
#define FOR_EACH_EVENT(X)                                                                                    \
    X(0, PY_START, PYTHON_TRAP_ENTER, FRAME_AT_EDGE, true)                                                   \
    X(1, PY_RESUME, PYTHON_TRAP_ENTER, 0, true)                                                              \
    X(2, PY_THROW, PYTHON_TRAP_ENTER, 0, false)                                                              \
    X(3, PY_YIELD, PYTHON_TRAP_LEAVE, 0, true)                                                               \
    X(4, PY_RETURN, PYTHON_TRAP_LEAVE, FRAME_AT_EDGE, true)                                                  \
    X(5, PY_UNWIND, PYTHON_TRAP_LEAVE, FRAME_AT_EDGE | FRAME_RAISED, false)

/* Takes the result of a call into Python, and returns whether that worked. The program sees no error. */
static bool has_worked(void *result)
{
    if (result)
        PYTHON(release)(result);
    else
        PYTHON(clear_error)();
    return result != NULL;
}

static void stop(void *monitoring)
{
    STATE->disable = NULL;
    has_worked(PYTHON(call_method)(monitoring, "set_events", "ii", STATE->tool, 0));
    for (int i = 0; i < MONITORED_EVENTS; i++)
        has_worked(PYTHON(call_method)(monitoring, "register_callback", "ilO", STATE->tool,
                                       STATE->event_bits[i], (void *)DESCRIPTION->none));
    has_worked(PYTHON(call_method)(monitoring, "free_tool_id", "i", STATE->tool));
}

static void stop_unless_busy(void)
{
    if (atomic_exchange(&STATE->is_changing_tools, true))
        return;
    void *monitoring = PYTHON(sys_object)("monitoring");
    if (monitoring && STATE->disable)
        stop(monitoring);
    STATE->is_changing_tools = false;
}

static void *on_event(uint64_t code, enum python_trap trap, unsigned flags, bool can_be_disabled)
{
    void *result = (void *)DESCRIPTION->none, *disable = STATE->disable;
    unsigned group = steps_group_of(code);
    if (!python_wanted_groups())
        stop_unless_busy();
    else if (group)
        steps_report(group, trap, code, python_top_frame(NULL, LAYOUT, PYTHON(running_thread)()),
                     flags | (steps_can_suspend(code) ? FRAME_SUSPENDS : 0));
    else if (can_be_disabled && disable && !steps_is_named(code))
        result = disable;
    PYTHON(retain)(result);
    return result;
}

#define DEFINE_CALLBACK(index, event, trap, flags, can_be_disabled)                                          \
    static void *on_##event(void *self, void *const *arguments, long count)                                  \
    {                                                                                                        \
        (void)self;                                                                                          \
        (void)count;                                                                                         \
        return on_event((uint64_t)arguments[0], trap, flags, can_be_disabled);                               \
    }
FOR_EACH_EVENT(DEFINE_CALLBACK)

/* We never let go of a callback, as it may be running when it is unregistered. */
static bool add_callback(void *monitoring, void *events, int index, const char *name,
                         python_callback *function)
{
    void *bit = PYTHON(get_attribute)(events, name);
    STATE->event_bits[index] = bit ? PYTHON(as_long)(bit) : 0;
    if (!has_worked(bit))
        return false;
    struct python_method *method = &STATE->methods[index];
    method->name = "heapstep";
    method->function = function;
    method->flags = METH_FASTCALL;
    void *callback = PYTHON(new_function)(method, NULL, NULL, NULL);
    return has_worked(callback ? PYTHON(call_method)(monitoring, "register_callback", "ilO", STATE->tool,
                                                     STATE->event_bits[index], callback)
                               : NULL);
}

static bool add_callbacks(void *monitoring)
{
    void *events = PYTHON(get_attribute)(monitoring, "events");
    bool all_work = events != NULL;
#define ADD_CALLBACK(index, event, ...)                                                                      \
    all_work = all_work && add_callback(monitoring, events, index, #event, on_##event);
    FOR_EACH_EVENT(ADD_CALLBACK)
    return has_worked(events) && all_work;
}

static bool take_tool(void *monitoring)
{
    for (STATE->tool = LAST_FREE_TOOL; STATE->tool >= FIRST_FREE_TOOL; STATE->tool--)
        if (has_worked(PYTHON(call_method)(monitoring, "use_tool_id", "is", STATE->tool, "heapstep")))
            return true;
    return false;
}

static bool start(void *monitoring)
{
    /* An earlier trace's tool may not have had the chance to stop. */
    if (STATE->disable)
        stop(monitoring);
    if (!take_tool(monitoring))
        return false;
    bool is_ready = add_callbacks(monitoring);
    long events = 0;
    for (int i = 0; i < MONITORED_EVENTS; i++)
        events |= STATE->event_bits[i];
    STATE->disable = PYTHON(get_attribute)(monitoring, "DISABLE");
    /* That trace may also have turned off the places that this one wants. */
    if (is_ready && has_worked(STATE->disable) &&
        has_worked(PYTHON(call_method)(monitoring, "restart_events", NULL)) &&
        has_worked(PYTHON(call_method)(monitoring, "set_events", "il", STATE->tool, events)))
        return true;
    PYTHON(clear_error)();
    stop(monitoring);
    return false;
}

void monitoring_start(void)
{
    if (!python_wanted_groups() || atomic_exchange(&STATE->is_changing_tools, true))
        return;
    void *monitoring = PYTHON(sys_object)("monitoring");
    if (!monitoring || !start(monitoring))
        steps_notice(PYTHON_MONITORING_FAILED);
    STATE->is_changing_tools = false;
}
