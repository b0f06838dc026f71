/* Takes a walk from a Go thread's system stack to its goroutine's. abi/go_stacks.h explains how. */
#include "unwind.bpf.h"

static __always_inline __u64 go_read_word(const void *memory, __u64 address)
{
    __u64 value;
    bpf_probe_read_user(&value, sizeof(value), (void *)address);
    return value;
}

#include "abi/go_stacks.h"

/* C code uses the register otherwise, but in most programs Go's variable is the first of the thread's own. */
static __always_inline __u64 find_thread(__u64 sp)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u64 g = 0;
    bpf_probe_read_kernel(&g, sizeof(g), (const __u64 *)task_registers(task) + register_index(GO_REGISTER_G));
    return go_thread_of(NULL, g, sp) ?: go_thread_of(NULL, go_read_word(NULL, THREAD_POINTER(task) - 8), sp);
}

__noinline int unwind_leave_go_stack(struct walk *walk)
{
    if (!walk)
        return 0;
    struct go_caller caller =
        walk->rule.kind == UNWIND_GO_CALL_TO_C
            ? go_leave_call_to_c(NULL, walk->rule, walk->sp)
            : go_leave_system_stack(NULL, walk->rule, find_thread(walk->sp), walk->knows_fp ? walk->fp : 0);
    if (!caller.ip)
        walk->status = caller.has_no_task ? WALK_WHOLE : WALK_SHORT;
    walk->ip = caller.ip;
    walk->sp = caller.sp;
    walk->is_interrupted = walk->knows_fp = false;
    return 0;
}
