/* What each folder in bpf/runtimes provides, and the calls that reach them all. See abi/runtimes.h. */
#pragma once

#include "probe.bpf.h"

/*
 * NAME_on_probe() handles a hit of one of the runtime's own sites. It returns whether user space must look at
 * the process's code again before a held thread goes on. NAME_on_sample() runs just before each CPU sample is
 * sent, whether or not the process uses the runtime. So does NAME_on_stack() after each native stack has been
 * walked; an interpreter adds its frames there. It is global, so that the verifier checks it only once.
 *
 * So are the two about an interpreter's global lock. NAME_find_lock() returns its address if the futex is a
 * part of it, or else 0. NAME_find_holder() returns the id of the thread that holds it, or 0 if that is not
 * known, and adds that thread's frames to the walk.
 */
#define DECLARE_RUNTIME(name)                                                                                \
    __hidden bool name##_on_probe(const struct hit *hit);                                                    \
    __hidden void name##_on_sample(const struct traced *traced, __u64 sp);                                   \
    int name##_on_stack(struct walk *walk, __u32 slot);                                                      \
    __u64 name##_find_lock(__u32 slot, __u64 futex);                                                         \
    __u32 name##_find_holder(struct walk *walk, __u32 slot, __u64 lock);
FOR_EACH_BPF_RUNTIME(DECLARE_RUNTIME)

static __always_inline bool runtime_on_probe(const struct hit *hit)
{
#define CALL_IF_OWNER(name)                                                                                  \
    if (hit->site->runtime == BPF_RUNTIME_##name)                                                            \
        return name##_on_probe(hit);
    FOR_EACH_BPF_RUNTIME(CALL_IF_OWNER)
    return false;
}

static __always_inline void runtimes_on_sample(const struct traced *traced, __u64 sp)
{
#define CALL_ON_SAMPLE(name) name##_on_sample(traced, sp);
    FOR_EACH_BPF_RUNTIME(CALL_ON_SAMPLE)
}

static __always_inline void runtimes_on_stack(struct walk *walk, __u32 slot)
{
#define CALL_ON_STACK(name) name##_on_stack(walk, slot);
    FOR_EACH_BPF_RUNTIME(CALL_ON_STACK)
}

static __always_inline __u64 runtimes_find_lock(__u32 slot, __u64 futex)
{
    __u64 lock = 0;
#define CALL_FIND_LOCK(name) lock = lock ?: name##_find_lock(slot, futex);
    FOR_EACH_BPF_RUNTIME(CALL_FIND_LOCK)
    return lock;
}

static __always_inline __u32 runtimes_find_holder(struct walk *walk, __u32 slot, __u64 lock)
{
    __u32 tid = 0;
#define CALL_FIND_HOLDER(name) tid = tid ?: name##_find_holder(walk, slot, lock);
    FOR_EACH_BPF_RUNTIME(CALL_FIND_HOLDER)
    return tid;
}
