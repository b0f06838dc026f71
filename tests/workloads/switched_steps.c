// Steps on fibers. Arguments: how fibers switch, where their stacks lie, and what a step is.
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#include "case.h"
#include "heapstep.h"

enum {
    FIBERS = 6,
    MANY_FIBERS = 3000,
    ROUNDS = 2,
    SMALL_STACK = 16 << 10,
    PAGES = 2000
};

struct fiber {
    ucontext_t context;
    void *sp;
    int is_done;
};

static struct fiber fibers[MANY_FIBERS], home;
static int current, is_by_hand, has_markers, is_busy;
static size_t deep_frame = 9 << 10;

#ifdef __x86_64__
// As many libraries do it: no unwind rules, and a fiber's first frame does not say that it is the first.
void switch_stacks(void **from, void *to);
void fiber_trampoline(void);
__asm__(".text\n"
        "switch_stacks: push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "  mov %rsp, (%rdi); mov %rsi, %rsp\n"
        "  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret\n"
        "fiber_trampoline: call *%rbx; ud2\n");
#endif

static SITE void transfer(struct fiber *from, struct fiber *to)
{
#ifdef __x86_64__
    if (is_by_hand) {
        switch_stacks(&from->sp, to->sp);
        NO_TAIL();
        return;
    }
#endif
    CHECK(swapcontext(&from->context, &to->context) == 0);
}

static void yield(void)
{
    transfer(&fibers[current], &home);
}

static SITE void allocate(size_t size)
{
    free(keep(malloc(size)));
    NO_TAIL();
}

static SITE void allocate_deep(size_t size)
{
    keep(alloca(deep_frame));
    allocate(size);
    NO_TAIL();
}

static SITE void spin(void)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (size_t i = 0; i < 100000; i = hide(i) + 1) {
        }
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000000000 + now.tv_nsec - start.tv_nsec < 20000000);
}

static SITE void touch_pages(void)
{
    size_t size = PAGES * (size_t)getpagesize();
    char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += getpagesize())
        memory[at] = 1;
    munmap(memory, size);
}

#define BEGIN(kind)                                                                                          \
    ({                                                                                                       \
        if (has_markers)                                                                                     \
            HEAPSTEP_STEP_BEGIN(kind);                                                                       \
    })
#define END()                                                                                                \
    ({                                                                                                       \
        if (has_markers)                                                                                     \
            HEAPSTEP_STEP_END();                                                                             \
        NO_TAIL();                                                                                           \
    })

SITE void step_inner(void)
{
    BEGIN("step_inner");
    yield();
    allocate(7);
    END();
}

static SITE void nest_deep(void)
{
    keep(alloca(deep_frame));
    step_inner();
    NO_TAIL();
}

SITE void step_even(void)
{
    BEGIN("step_even");
    yield();
    allocate_deep(100);
    if (is_busy && current == 0) {
        spin();
        yield();
        touch_pages();
        yield();
        usleep(30000);
    }
    nest_deep();
    allocate(100);
    END();
}

SITE void step_odd(void)
{
    BEGIN("step_odd");
    allocate(1000);
    for (int i = 0; i < (is_busy ? 6 : 1); i++)
        yield();
    allocate_deep(1000);
    END();
}

// Every third fiber is never in a step.
static SITE void fiber_main(void)
{
    int number = current;
    for (int round = 0; round < ROUNDS; round++) {
        allocate(50000);
        if (number % 3 == 0)
            step_even();
        else if (number % 3 == 1)
            step_odd();
        allocate(50000);
        yield();
    }
    fibers[number].is_done = 1;
    yield();
}

static void make_fiber(struct fiber *fiber, char *stack, size_t size)
{
#ifdef __x86_64__
    void **top = (void **)(stack + size);
    top[-1] = fiber_trampoline;
    top[-2] = NULL;
    top[-3] = fiber_main;
    fiber->sp = top - 7;
    if (is_by_hand)
        return;
#endif
    CHECK(getcontext(&fiber->context) == 0);
    fiber->context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
    makecontext(&fiber->context, fiber_main, 0);
}

// Returns whether any fiber has more to do. The highest stack runs first.
static SITE void *run_each_once(void *count)
{
    uintptr_t has_more = 0;
    for (current = (int)(uintptr_t)count - 1; current >= 0; current--) {
        if (!fibers[current].is_done)
            transfer(&home, &fibers[current]);
        has_more |= !fibers[current].is_done;
    }
    return (void *)has_more;
}

SITE void step_scheduler(uintptr_t count, int is_moving)
{
    BEGIN("step_scheduler");
    allocate(3);
    for (void *has_more = fibers; has_more;) {
        pthread_t thread;
        if (is_moving)
            CHECK(pthread_create(&thread, NULL, run_each_once, (void *)count) == 0 &&
                  pthread_join(thread, &has_more) == 0);
        else
            has_more = run_each_once((void *)count);
    }
    allocate(3);
    END();
}

static void on_signal(int number)
{
    allocate(1);
}

SITE void step_interrupted(void)
{
    raise(SIGUSR1);
    allocate(20);
}

// No fibers: the handler's stack is an array in a frame above the step's.
static SITE void interrupt(void)
{
    char room[64 << 10];
    CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof(room)}, NULL) == 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    step_interrupted();
    CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
}

static SITE void descend(int levels)
{
    keep(alloca(hide(1000)));
    if (levels)
        descend(levels - 1);
    else
        step_interrupted();
    allocate(1);
    NO_TAIL();
}

// No fibers either: a step begins megabytes down a thread's stack, and more frames than are unwound.
SITE void *step_recursing(void *unused)
{
    descend(2999);
    return keep(unused);
}

static SITE void *run(void *arguments)
{
    const char *layout = ((char **)arguments)[2];
    size_t size = SMALL_STACK, count = strcmp(layout, "many") == 0 ? MANY_FIBERS : FIBERS;
    if (strcmp(layout, "large") == 0)
        size = 4 << 20, deep_frame = 3 << 20;
    char *stacks = strstr(layout, "carved") ? alloca(count * size) : malloc(count * size);
    for (size_t i = 0; i < count; i++)
        make_fiber(&fibers[i], stacks + i * size, size);
    step_scheduler(count, strcmp(layout, "moving") == 0);
    return keep(stacks);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argc == 1) {
        interrupt();
        CHECK(pthread_create(&thread, NULL, step_recursing, NULL) == 0 && pthread_join(thread, NULL) == 0);
        return 0;
    }
    is_by_hand = strcmp(argv[1], "by_hand") == 0;
    is_busy = strcmp(argv[2], "busy") == 0;
    has_markers = strcmp(argv[3], "markers") == 0;
    if (strcmp(argv[2], "carved_in_thread") == 0)
        CHECK(pthread_create(&thread, NULL, run, argv) == 0 && pthread_join(thread, NULL) == 0);
    else
        run(argv);
    return 0;
}
