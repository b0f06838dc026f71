/*
 * Markers for heapstep, for C and C++. Copy this file into your project; there is nothing to link.
 *
 *     HEAPSTEP_STEP_BEGIN("decode");              a step of this kind starts on this thread
 *     HEAPSTEP_STEP_BEGIN_ID("request", path);    the same, with text that tells this step from others
 *     HEAPSTEP_STEP_END();                        the thread's innermost marked step ends
 *     HEAPSTEP_PLAN("encoder", "128x4", bytes);   one run of a plan, with its bucket and arena size
 *
 * Texts are C strings, read when the marker runs. Each marker is a standard USDT probe of the provider
 * `heapstep`, and untraced it is only no-ops. With HEAPSTEP_DISABLE defined, or on a platform that
 * heapstep cannot trace, a marker only evaluates its arguments.
 */
#ifndef HEAPSTEP_H
#define HEAPSTEP_H

#include <stdint.h>

#define HEAPSTEP_STEP_BEGIN(kind) HEAPSTEP_USDT1(heapstep, step_begin, heapstep_text_(kind))
#define HEAPSTEP_STEP_BEGIN_ID(kind, id)                                                                     \
    HEAPSTEP_USDT2(heapstep, step_begin, heapstep_text_(kind), heapstep_text_(id))
#define HEAPSTEP_STEP_END() HEAPSTEP_USDT0(heapstep, step_end)
#define HEAPSTEP_PLAN(name, bucket, arena_bytes)                                                             \
    HEAPSTEP_USDT3(heapstep, plan, heapstep_text_(name), heapstep_text_(bucket), arena_bytes)

/* USDT probes of any provider. Arguments are integers or pointers, passed as 64 bits. */
#define HEAPSTEP_USDT0(provider, name) HEAPSTEP_PROBE0_(#provider, #name, "0")
#define HEAPSTEP_USDT1(provider, name, a) HEAPSTEP_PROBE1_(#provider, #name, "0", a)
#define HEAPSTEP_USDT2(provider, name, a, b) HEAPSTEP_PROBE2_(#provider, #name, "0", a, b)
#define HEAPSTEP_USDT3(provider, name, a, b, c) HEAPSTEP_PROBE3_(#provider, #name, "0", a, b, c)

/*
 * Probes with a semaphore, which is above 0 while a tracer is attached. Define it once, at file scope,
 * with HEAPSTEP_SEMAPHORE(provider, name); and test it with HEAPSTEP_IS_TRACED(provider, name).
 */
#define HEAPSTEP_SEMAPHORE(provider, name)                                                                   \
    HEAPSTEP_SEMAPHORE_ATTRIBUTES_ volatile unsigned short provider##_##name##_semaphore
#define HEAPSTEP_IS_TRACED(provider, name) (provider##_##name##_semaphore != 0)
#define HEAPSTEP_SEMAPHORE_USDT1(provider, name, a)                                                          \
    HEAPSTEP_PROBE1_(#provider, #name, #provider "_" #name "_semaphore", a)
#define HEAPSTEP_SEMAPHORE_USDT2(provider, name, a, b)                                                       \
    HEAPSTEP_PROBE2_(#provider, #name, #provider "_" #name "_semaphore", a, b)
#define HEAPSTEP_SEMAPHORE_USDT3(provider, name, a, b, c)                                                    \
    HEAPSTEP_PROBE3_(#provider, #name, #provider "_" #name "_semaphore", a, b, c)

/* The rest is private. */

/* Makes anything but a C string a compile-time error. */
static inline const char *heapstep_text_(const char *text)
{
    return text;
}

#if !defined(HEAPSTEP_DISABLE) && defined(__linux__) && defined(__GNUC__) && defined(__LP64__) &&            \
    (defined(__x86_64__) || defined(__aarch64__))

#ifdef __x86_64__
/* Any tracer can use the 1-byte nop; newer kernels enter a probe on the 10-byte one without a trap. */
#define HEAPSTEP_NOPS_ ".byte 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0"
#else
#define HEAPSTEP_NOPS_ "nop"
#endif

/* The "?" flag drops the note with its function, when the linker discards a duplicate inline function. */
/* clang-format off */
#define HEAPSTEP_NOTE_(provider, name, semaphore, arguments)                                                 \
    "7701: " HEAPSTEP_NOPS_ "\n"                                                                             \
    ".ifndef _.stapsdt.base\n"                                                                               \
    "  .pushsection .stapsdt.base, \"aG\", \"progbits\", .stapsdt.base, comdat\n"                            \
    "  .weak _.stapsdt.base\n"                                                                               \
    "  .hidden _.stapsdt.base\n"                                                                             \
    "  _.stapsdt.base: .byte 0\n"                                                                            \
    "  .size _.stapsdt.base, 1\n"                                                                            \
    "  .popsection\n"                                                                                        \
    ".endif\n"                                                                                               \
    ".pushsection .note.stapsdt, \"?\", \"note\"\n"                                                          \
    ".balign 4\n"                                                                                            \
    ".4byte 8, 7703f - 7702f, 3\n"                                                                           \
    ".asciz \"stapsdt\"\n"                                                                                   \
    "7702: .8byte 7701b, _.stapsdt.base, " semaphore "\n"                                                    \
    ".asciz \"" provider "\", \"" name "\", \"" arguments "\"\n"                                             \
    "7703: .balign 4\n"                                                                                      \
    ".popsection\n"
/* clang-format on */

#define HEAPSTEP_SEMAPHORE_ATTRIBUTES_ __attribute__((used, section(".probes"), visibility("hidden")))
/* The memory clobber keeps a step's work, and the writing of its texts, on their side of the marker. */
#define HEAPSTEP_PROBE0_(provider, name, semaphore)                                                          \
    __asm__ __volatile__(HEAPSTEP_NOTE_(provider, name, semaphore, "") : : : "memory")
#define HEAPSTEP_PROBE1_(provider, name, semaphore, a)                                                       \
    __asm__ __volatile__(HEAPSTEP_NOTE_(provider, name, semaphore, "8@%0") : : "r"((uint64_t)(a)) : "memor"  \
                                                                                                    "y")
#define HEAPSTEP_PROBE2_(provider, name, semaphore, a, b)                                                    \
    __asm__ __volatile__(HEAPSTEP_NOTE_(provider, name, semaphore, "8@%0 8@%1")                              \
                         :                                                                                   \
                         : "r"((uint64_t)(a)), "r"((uint64_t)(b))                                            \
                         : "memory")
#define HEAPSTEP_PROBE3_(provider, name, semaphore, a, b, c)                                                 \
    __asm__ __volatile__(HEAPSTEP_NOTE_(provider, name, semaphore, "8@%0 8@%1 8@%2")                         \
                         :                                                                                   \
                         : "r"((uint64_t)(a)), "r"((uint64_t)(b)), "r"((uint64_t)(c))                        \
                         : "memory")

#else

#define HEAPSTEP_SEMAPHORE_ATTRIBUTES_
#define HEAPSTEP_PROBE0_(provider, name, semaphore) ((void)0)
#define HEAPSTEP_PROBE1_(provider, name, semaphore, a) ((void)(a))
#define HEAPSTEP_PROBE2_(provider, name, semaphore, a, b) ((void)(a), (void)(b))
#define HEAPSTEP_PROBE3_(provider, name, semaphore, a, b, c) ((void)(a), (void)(b), (void)(c))

#endif
#endif
