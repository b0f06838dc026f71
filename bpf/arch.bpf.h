/* Everything in the BPF programs that differs between x86-64 and arm64. */
#pragma once

#include "vmlinux.h"

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "abi/state.h"

#if defined(__TARGET_ARCH_arm64)

/* A call leaves the stack alone. */
enum {
    CALL_PUSHES = 0
};
/* Where the kernel's signal frame keeps the interrupted registers. */
enum {
    SIGNAL_FP = 544,
    SIGNAL_LINK = 552,
    SIGNAL_SP = 560,
    SIGNAL_IP = 568
};

enum {
    SYS_sched_yield = 124,
    SYS_mmap = 222,
    SYS_mprotect = 226,
    SYS_mremap = 216
};

#define SYSCALL_ARGUMENTS(regs)                                                                              \
    {                                                                                                        \
        first_syscall_argument(regs), (regs)->x[1], (regs)->x[2], (regs)->x[3], (regs)->x[4]                 \
    }
#define REGS_IP(regs) ((regs)->pc)
#define REGS_FP(regs) ((regs)->x[29])
#define REGS_LINK(regs) ((regs)->x[30])
#define REGS_RESULT(regs) ((regs)->x[0])
#define REGS_IN_USER_MODE(regs) (((regs)->pstate & 0xf) == 0)
#define REGS_ARE_32_BIT(regs) (((regs)->pstate & 0x10) != 0)
#define THREAD_POINTER(task) ((task)->thread.uw.tp_value)

static __always_inline __u32 register_index(__u32 dwarf_number)
{
    return dwarf_number;
}

enum {
    REGISTER_FIRST_ARGUMENT = 0
};
#define REGS_FIRST_ARGUMENT(regs) ((regs)->x[0])

static __always_inline long current_syscall(const struct user_registers *regs)
{
    return ((const struct pt_regs *)regs)->syscallno;
}

static __always_inline __u64 first_syscall_argument(const struct user_registers *regs)
{
    return ((const struct pt_regs *)regs)->orig_x0;
}

/* Pointer authentication signs return addresses in their top bits. */
static __always_inline __u64 strip_signature(__u64 address)
{
    return address & ((1ULL << 48) - 1);
}

static __always_inline __u64 return_address_at_entry(const struct user_registers *regs)
{
    return strip_signature(regs->x[30]);
}

/* A callee may have saved x30 anywhere, so only a tail jump can be checked. */
static __always_inline bool call_is_unfinished(const struct user_registers *regs, __u64 entry_sp,
                                               __u64 return_address)
{
    return regs->sp < entry_sp || return_address_at_entry(regs) == return_address;
}

static __always_inline bool is_in_probe_trap(const struct user_registers *regs)
{
    const __u32 uprobe_brk = 0xd42000a0;
    __u32 instruction = 0;
    bpf_probe_read_user(&instruction, sizeof(instruction), (void *)regs->pc);
    return instruction == uprobe_brk;
}

/* Whether the instruction before is one with which a loop waits. Such a loop spends most of its time there.
 */
static __always_inline bool has_just_paused(const struct user_registers *regs)
{
    const __u32 yield = 0xd503203f, wfe = 0xd503205f, isb = 0xd5033fdf;
    __u32 previous = 0;
    bpf_probe_read_user(&previous, sizeof(previous), (void *)regs->pc - sizeof(previous));
    return previous == yield || previous == wfe || previous == isb;
}

#else

enum {
    CALL_PUSHES = 8
};
enum {
    REGISTER_FIRST_ARGUMENT = 5
};
enum {
    SIGNAL_FP = 120,
    SIGNAL_LINK = SIGNAL_FP,
    SIGNAL_SP = 160,
    SIGNAL_IP = 168
};

enum {
    SYS_sched_yield = 24,
    SYS_mmap = 9,
    SYS_mprotect = 10,
    SYS_mremap = 25
};

#define SYSCALL_ARGUMENTS(regs)                                                                              \
    {                                                                                                        \
        (regs)->di, (regs)->si, (regs)->dx, (regs)->r10, (regs)->r8                                          \
    }
#define REGS_IP(regs) ((regs)->ip)
#define REGS_FP(regs) ((regs)->bp)
#define REGS_LINK(regs) 0
#define REGS_RESULT(regs) ((regs)->ax)
#define REGS_FIRST_ARGUMENT(regs) ((regs)->di)
#define REGS_IN_USER_MODE(regs) (((regs)->cs & 3) != 0)
#define REGS_ARE_32_BIT(regs) ((__u16)(regs)->cs == 0x23)
#define THREAD_POINTER(task) ((task)->thread.fsbase)

/* Which word of struct user_registers holds it. A byte each, packed to spare a table look-up. */
static __always_inline __u32 register_index(__u32 dwarf_number)
{
    const __u64 ax_to_sp = 0x13040e0d050b0c0a, r8_to_r15 = 0x0001020306070809;
    if (dwarf_number >= REGISTER_IP)
        return __builtin_offsetof(struct user_registers, ip) / 8;
    return (dwarf_number < 8 ? ax_to_sp : r8_to_r15) >> (dwarf_number & 7) * 8 & 0xff;
}

static __always_inline long current_syscall(const struct user_registers *regs)
{
    return (int)regs->orig_ax;
}

static __always_inline __u64 first_syscall_argument(const struct user_registers *regs)
{
    return regs->di;
}

static __always_inline __u64 strip_signature(__u64 address)
{
    return address;
}

static __always_inline __u64 return_address_at_entry(const struct user_registers *regs)
{
    __u64 address = 0;
    bpf_probe_read_user(&address, sizeof(address), (void *)regs->sp);
    return address;
}

static __always_inline bool call_is_unfinished(const struct user_registers *regs, __u64 entry_sp,
                                               __u64 return_address)
{
    __u64 address = 0;
    bpf_probe_read_user(&address, sizeof(address), (void *)entry_sp);
    return address == return_address;
}

/* What the kernel makes of a probed long nop: lea -128(%rsp), %rsp; call. */
static __always_inline bool is_optimized_probe(__u64 address)
{
    __u64 bytes = 0;
    bpf_probe_read_user(&bytes, 6, (void *)address);
    return bytes == 0xe88024648d48;
}

/* For a thread in the kernel. The ip is on the probe or just past it, depending on how far the kernel is. */
static __always_inline bool is_in_probe_trap(const struct user_registers *regs)
{
    const int uretprobe_syscall = 335, uprobe_syscall = 336, int3 = 0xcc;
    long syscall = current_syscall(regs);
    if (syscall >= 0)
        return syscall == uretprobe_syscall || syscall == uprobe_syscall;
    __u8 bytes[2] = {0};
    bpf_probe_read_user(bytes, sizeof(bytes), (void *)regs->ip - 1);
    return bytes[0] == int3 || bytes[1] == int3 || is_optimized_probe(regs->ip) ||
           is_optimized_probe(regs->ip - LONG_NOP_SIZE);
}

/* The four bytes before are `pause` in their upper half, or `tpause` or `umwait` with any register. */
static __always_inline bool has_just_paused(const struct user_registers *regs)
{
    const __u32 pause = 0x90f3, tpause = 0xf0ae0f66, umwait = 0xf0ae0ff2, without_register = 0xf8ffffff;
    __u32 previous = 0;
    bpf_probe_read_user(&previous, sizeof(previous), (void *)regs->ip - sizeof(previous));
    return previous >> 16 == pause || (previous & without_register) == tpause ||
           (previous & without_register) == umwait;
}

#endif

static __always_inline const struct user_registers *task_registers(struct task_struct *task)
{
    return (const struct user_registers *)bpf_task_pt_regs(task);
}
