/*
 * What the running kernel's type information says that it can do. Its release number does not tell, because
 * distributions backport: RHEL 9 calls itself 5.14 and has the BPF of Linux 6.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define KERNEL_BTF_PATH "/sys/kernel/btf/vmlinux"

/* What bpf/waker.bpf.h reads of each CPU. */
struct cpu_variables {
    /* In bytes from the CPU's run queue; 0 for one that this kernel lacks. */
    int32_t preempt_count_at, hrtimer_bases_at, timer_bases_at, softnet_data_at;
    uint32_t timer_bases_size;
    uint32_t hardirq_mask; /* the bits of the preempt count that tell of hard interrupts and NMIs */
};

struct kernel_abilities {
    char missing[512]; /* those that heapstep needs, as a list for a message; empty if there are none */
    bool has_uretprobe_syscall;
    struct cpu_variables cpu_variables;
};

/* Needs no privileges, and loads nothing. The first success is remembered. */
int kernel_btf_read_abilities(const struct kernel_abilities **abilities);
