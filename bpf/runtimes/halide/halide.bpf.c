/* Reads the structures of Halide's profiler: the current Func at a sample, and the memory figures after a
 * run. */
#include "runtime.bpf.h"

#include "runtimes/halide/abi.h"

enum {
    HALIDE_MAX_LIST = 32, /* pipelines, or calls in progress */
    HALIDE_MAX_JIT_SEARCHES = 16,
    HALIDE_MAX_FUNCS = 1 << 14,
    HALIDE_LOWEST_ADDRESS = 1 << 16,
    HALIDE_MAX_STACK = 1 << 20, /* from a thread's stack pointer to its own call's instance */
};

/* Offsets in halide_profiler_pipeline_stats, then _func_stats, then _instance_state. */
enum {
    STATS_PEAK = 16, /* these two are the same in a Func's */
    STATS_TOTAL = 24,
    STATS_NAME = 48,
    STATS_FUNCS = 56,
    STATS_NEXT = 64,
    STATS_FUNC_COUNT = 72,
    STATS_GLOBAL_FIRST_ID = 76,
    STATS_GLOBAL_RUNS = 80,
    STATS_GLOBAL_ALLOCATIONS = 88,
    STATS_INSTANCE_RUNS = 76,
    STATS_INSTANCE_ALLOCATIONS = 84,

    FUNC_NAME = 56,
    FUNC_ALLOCATIONS = 64,
    FUNC_SIZE = 72,

    INSTANCE_PEAK = 24,
    INSTANCE_NEXT = 56,
    INSTANCE_STATS = 72,
    INSTANCE_FUNCS = 80,
    INSTANCE_CURRENT_FUNC = 88,
    INSTANCE_ALLOCATIONS = 100,
    INSTANCE_IS_COUNTED = 104, /* 0 in a bounds query */

    THREAD_HANDLE = 16, /* the pthread_t, in the runtime's spawned_thread */
};

static __always_inline struct halide_view *halide_view_of(const struct traced *traced)
{
    return (struct halide_view *)&traced->process->inherited.runtimes[BPF_RUNTIME_halide];
}

static __always_inline void *halide_begin(const struct traced *traced, enum ring_kind ring, __u64 size,
                                          enum halide_record_kind kind)
{
    struct runtime_record *header = record_begin(traced, ring, RECORD_RUNTIME, size,
                                                 ring == RING_SCHED ? LOSS_SAMPLE_RING : LOSS_STEP_RING);
    if (!header)
        return 0;
    header->record.flags = kind;
    header->runtime = BPF_RUNTIME_halide;
    return header;
}

static __always_inline void halide_send_notice(const struct traced *traced, enum ring_kind ring,
                                               enum halide_record_kind kind)
{
    struct runtime_record *record = halide_begin(traced, ring, sizeof(*record), kind);
    if (record)
        record_submit(traced, ring, record);
}

/* These give 0 for what cannot be read. */
static __always_inline __u64 halide_u64(__u64 address)
{
    __u64 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline __u32 halide_u32(__u64 address)
{
    __u32 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

static __always_inline void halide_copy_name(struct halide_name *name, __u64 address)
{
    name->address = address;
    name->text[0] = 0;
    if (address)
        bpf_probe_read_user_str(name->text, sizeof(name->text), (void *)address);
}

static __always_inline __u64 halide_func_name(__u64 stats, __u32 index)
{
    return halide_u64(halide_u64(stats + STATS_FUNCS) + (__u64)index * FUNC_SIZE + FUNC_NAME);
}

/*
 * Halide rearranged these structures after release 21, and left the state as it was. Since 10162e89df a
 * Func's bytes stand where its name is here, and the first Func, "overhead", has none. Since 6e217f5f8d a
 * small number also stands in place of the pipeline's name.
 */
static __always_inline bool halide_is_known_layout(__u64 stats)
{
    return halide_u64(stats + STATS_NAME) >= HALIDE_LOWEST_ADDRESS &&
           halide_u32(stats + STATS_FUNC_COUNT) <= HALIDE_MAX_FUNCS &&
           halide_func_name(stats, 0) >= HALIDE_LOWEST_ADDRESS;
}

/*
 * The global layout numbers the Funcs of all pipelines in one series. This function and the next are global,
 * so that the verifier does not check all that follows a call once for each way out of the loop.
 */
__noinline __u64 halide_pipeline_of(__u64 state, __u32 id)
{
    __u64 stats = halide_u64(state + HALIDE_GLOBAL_PIPELINES);
    for (int i = 0; i < HALIDE_MAX_LIST && stats; i++) {
        if (id - halide_u32(stats + STATS_GLOBAL_FIRST_ID) < halide_u32(stats + STATS_FUNC_COUNT))
            return stats;
        stats = halide_u64(stats + STATS_NEXT);
    }
    return 0;
}

/* An instance lies on its caller's stack. Nothing tells which one a worker serves, so it gets the newest. */
__noinline __u64 halide_instance_of(__u64 state, __u64 sp)
{
    __u64 newest = halide_u64(state + HALIDE_INSTANCE_INSTANCES), instance = newest;
    for (int i = 0; i < HALIDE_MAX_LIST && instance; i++) {
        if (instance - sp < HALIDE_MAX_STACK)
            return instance;
        instance = halide_u64(instance + INSTANCE_NEXT);
    }
    return newest;
}

/*
 * In JIT code, no symbol tells the profiler's thread from a worker. But the state leads to its pthread_t,
 * which the C library places just above the thread's stack.
 */
static __always_inline bool halide_is_own_thread(const struct halide_view *view, __u64 sp)
{
    __u64 field = view->layout == HALIDE_GLOBAL ? HALIDE_GLOBAL_THREAD : HALIDE_INSTANCE_THREAD;
    __u64 thread = halide_u64(view->state + field);
    return thread >= HALIDE_LOWEST_ADDRESS && halide_u64(thread + THREAD_HANDLE) - sp < HALIDE_MAX_STACK;
}

__hidden __noinline void halide_on_sample(const struct traced *traced, __u64 sp)
{
    __u64 state = halide_view_of(traced)->state, stats, current;
    if (!state)
        return;
    if (state == halide_view_of(traced)->jit_state && halide_is_own_thread(halide_view_of(traced), sp)) {
        halide_send_notice(traced, RING_SCHED, HALIDE_RECORD_OWN_THREAD);
        return;
    }
    __u32 index;
    bool is_own_call = false;
    if (halide_view_of(traced)->layout == HALIDE_GLOBAL) {
        current = state + HALIDE_GLOBAL_CURRENT_FUNC;
        index = halide_u32(current);
        if (index == (__u32)HALIDE_GLOBAL_PLEASE_STOP)
            index = halide_view_of(traced)->replaced_func;
        stats = halide_pipeline_of(state, index);
        if (stats)
            index -= halide_u32(stats + STATS_GLOBAL_FIRST_ID);
    } else {
        __u64 instance = halide_instance_of(state, sp);
        if (!instance)
            return;
        is_own_call = instance - sp < HALIDE_MAX_STACK;
        current = instance + INSTANCE_CURRENT_FUNC;
        index = halide_u32(current);
        stats = halide_u64(instance + INSTANCE_STATS);
    }
    if (!stats || !halide_is_known_layout(stats) || index >= halide_u32(stats + STATS_FUNC_COUNT))
        return;
    struct halide_record *record = halide_begin(traced, RING_SCHED, sizeof(*record), HALIDE_RECORD_CURRENT);
    if (!record)
        return;
    record->is_own_call = is_own_call;
    record->active_threads = halide_u32(current + sizeof(__u32));
    halide_copy_name(&record->pipeline, halide_u64(stats + STATS_NAME));
    halide_copy_name(&record->func, halide_func_name(stats, index));
    record_submit(traced, RING_SCHED, record);
}

/* Where a pipeline's figures are. */
struct halide_figures {
    const struct traced *traced;
    __u64 stats, funcs;
    __u64 peak, allocations; /* the addresses of the pipeline's own; its total follows its peak */
    __u32 runs;
    bool is_earlier, sends_all_funcs;
};

static __always_inline struct halide_figures halide_in_stats(const struct traced *traced, __u64 stats,
                                                             __u64 layout)
{
    return (struct halide_figures){
        .traced = traced,
        .stats = stats,
        .funcs = halide_u64(stats + STATS_FUNCS),
        .peak = stats + STATS_PEAK,
        .allocations =
            stats + (layout == HALIDE_GLOBAL ? STATS_GLOBAL_ALLOCATIONS : STATS_INSTANCE_ALLOCATIONS),
        .runs = halide_u32(stats + (layout == HALIDE_GLOBAL ? STATS_GLOBAL_RUNS : STATS_INSTANCE_RUNS)),
    };
}

static __always_inline void halide_send_row(const struct halide_figures *figures, __u32 func_index,
                                            __u64 func_name, __u64 peak, __u32 allocations)
{
    struct halide_record *record =
        halide_begin(figures->traced, RING_STEP, sizeof(*record),
                     figures->is_earlier ? HALIDE_RECORD_EARLIER : HALIDE_RECORD_FIGURES);
    if (!record)
        return;
    record->runs = figures->runs;
    record->func_index = func_index;
    record->allocations = allocations;
    record->peak_bytes = halide_u64(peak);
    record->allocated_bytes = halide_u64(peak + STATS_TOTAL - STATS_PEAK);
    halide_copy_name(&record->pipeline, halide_u64(figures->stats + STATS_NAME));
    halide_copy_name(&record->func, func_name);
    record_submit(figures->traced, RING_STEP, record);
}

static long halide_send_func(__u32 index, void *context)
{
    const struct halide_figures *figures = context;
    __u64 func = figures->funcs + (__u64)index * FUNC_SIZE;
    __u32 allocations = halide_u32(func + FUNC_ALLOCATIONS);
    __u64 name = allocations || figures->sends_all_funcs ? halide_func_name(figures->stats, index) : 0;
    if (name)
        halide_send_row(figures, index, name, func + STATS_PEAK, allocations);
    return 0;
}

/* Global for the same reason as halide_pipeline_of(). */
__noinline __u64 halide_pipeline_named(__u64 state, __u64 name)
{
    __u64 stats = halide_u64(state + HALIDE_GLOBAL_PIPELINES);
    for (int i = 0; i < HALIDE_MAX_LIST && stats; i++) {
        if (halide_u64(stats + STATS_NAME) == name)
            return stats;
        stats = halide_u64(stats + STATS_NEXT);
    }
    return 0;
}

/* In the global layout the figures add up from the process's start, which may lie before the trace's. */
static __always_inline __u64 halide_earlier_stats(const struct halide_view *view, __u64 name)
{
    return view->layout != HALIDE_GLOBAL || view->last_pipeline == name
               ? 0
               : halide_pipeline_named(view->state, name);
}

static __always_inline void halide_find_figures(const struct traced *traced, const __u64 *operands,
                                                struct halide_figures *figures)
{
    const struct halide_view *view = halide_view_of(traced);
    __u64 hook = operands[HALIDE_OPERAND_HOOK], address = operands[HALIDE_OPERAND_ADDRESS];
    if (hook == HALIDE_HOOK_START) {
        __u64 stats = halide_earlier_stats(view, operands[HALIDE_OPERAND_NAME]);
        if (stats)
            *figures = halide_in_stats(traced, stats, HALIDE_GLOBAL);
        figures->is_earlier = true;
    } else if (hook == HALIDE_HOOK_JIT_END) {
        /* libHalide resets the statistics after each call, so there is one pipeline, with one run or none. */
        __u64 list = view->jit_layout == HALIDE_GLOBAL ? HALIDE_GLOBAL_PIPELINES : HALIDE_INSTANCE_PIPELINES;
        __u64 stats = halide_u64(view->jit_state + list);
        if (stats)
            *figures = halide_in_stats(traced, stats, view->jit_layout);
        figures->stats = figures->runs ? stats : 0;
        figures->runs = 0;
    } else if (operands[HALIDE_OPERAND_LAYOUT] == HALIDE_GLOBAL) {
        /* Another thread's run may have cleared the current Func; the list starts with the one sampled last.
         */
        __u64 stats = halide_pipeline_of(address, halide_u32(address + HALIDE_GLOBAL_CURRENT_FUNC));
        *figures =
            halide_in_stats(traced, stats ?: halide_u64(address + HALIDE_GLOBAL_PIPELINES), HALIDE_GLOBAL);
    } else if (halide_u32(address + INSTANCE_IS_COUNTED)) {
        *figures = (struct halide_figures){
            .traced = traced,
            .stats = halide_u64(address + INSTANCE_STATS),
            .funcs = halide_u64(address + INSTANCE_FUNCS),
            .peak = address + INSTANCE_PEAK,
            .allocations = address + INSTANCE_ALLOCATIONS,
        };
    }
}

static __always_inline void halide_send_figures(const struct traced *traced, const __u64 *operands)
{
    struct halide_figures figures = {0};
    halide_find_figures(traced, operands, &figures);
    if (!figures.stats)
        return;
    if (!halide_is_known_layout(figures.stats)) {
        halide_send_notice(traced, RING_STEP, HALIDE_RECORD_UNKNOWN_LAYOUT);
        return;
    }
    /* Funcs that allocate nothing are sent only to be listed. The JIT may reuse a name's address. */
    struct halide_view *view = halide_view_of(traced);
    __u64 name = halide_u64(figures.stats + STATS_NAME);
    figures.sends_all_funcs =
        view->last_pipeline != name || operands[HALIDE_OPERAND_HOOK] == HALIDE_HOOK_JIT_END;
    if (!figures.is_earlier)
        view->last_pipeline = name;
    bpf_loop(halide_u32(figures.stats + STATS_FUNC_COUNT), halide_send_func, &figures, 0);
    halide_send_row(&figures, 0, 0, figures.peak, halide_u32(figures.allocations));
}

/* Returns whether user space should look for the JIT's profiler now. */
__hidden __noinline bool halide_on_probe(const struct hit *hit)
{
    __u64 operands[HALIDE_OPERAND_COUNT];
#pragma unroll
    for (int i = 0; i < HALIDE_OPERAND_COUNT; i++)
        read_operand(hit, &hit->site->operands[i], &operands[i]);
    const struct traced *traced = &hit->traced;
    struct halide_view *view = halide_view_of(traced);
    switch ((enum halide_hook)operands[HALIDE_OPERAND_HOOK]) {
    case HALIDE_HOOK_JIT_START:
        view->layout = view->jit_layout;
        view->state = view->jit_state;
        view->is_in_jit_call = true;
        return false;
    case HALIDE_HOOK_JIT_RUNTIME:
        if (view->jit_state || view->jit_searches >= HALIDE_MAX_JIT_SEARCHES)
            return false;
        view->jit_searches++;
        return true;
    case HALIDE_HOOK_JIT_END:
        if (operands[HALIDE_OPERAND_ADDRESS] != operands[HALIDE_OPERAND_NAME] || !view->is_in_jit_call)
            return false;
        view->is_in_jit_call = false; /* the hook of Halide 14 is on a function that recurses */
        if (view->jit_state)
            break;
        halide_send_notice(traced, RING_STEP, HALIDE_RECORD_JIT_MISSED);
        return false;
    case HALIDE_HOOK_START:
        /* Each library may have a runtime of its own; the one that was entered last is sampled. */
        view->layout = operands[HALIDE_OPERAND_LAYOUT];
        view->state = operands[HALIDE_OPERAND_ADDRESS];
        break;
    case HALIDE_HOOK_END:
        break;
    }
    halide_send_figures(traced, operands);
    return false;
}

__noinline int halide_on_stack(struct walk *walk, __u32 slot)
{
    return 0;
}

__noinline __u64 halide_find_lock(__u32 slot, __u64 futex)
{
    return 0;
}

__noinline __u32 halide_find_holder(struct walk *walk, __u32 slot, __u64 lock)
{
    return 0;
}
