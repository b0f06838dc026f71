/* Works out what a seccomp filter would answer to a system call, without making the call. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>

/* The `arch` of a 64-bit system call. */
#if defined(__x86_64__)
#define SECCOMP_NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define SECCOMP_NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

/* In rising order, so that the verdict of stacked filters is the largest of theirs. */
enum seccomp_verdict {
    SECCOMP_ALLOWS,     /* SECCOMP_RET_ALLOW or SECCOMP_RET_LOG, whatever the unknown bits are */
    SECCOMP_MAY_FORBID, /* neither of the others could be shown */
    SECCOMP_FORBIDS     /* any other action, whatever the unknown bits are */
};

/*
 * `unknown` has a bit set for each bit of `call` that may have either value. With none set, the verdict on a
 * filter that the kernel accepts is the kernel's own. The time grows only with the filter's length.
 */
enum seccomp_verdict seccomp_filter_judge(const struct sock_filter *filter, size_t length,
                                          const struct seccomp_data *call,
                                          const struct seccomp_data *unknown);
