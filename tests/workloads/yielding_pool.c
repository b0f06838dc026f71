// An allocator whose calls are interrupted by other fibers and by signals. Each use_* has known totals.
#include "case.h"
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

enum {
    ROUNDS = 10,
    STACK_SIZE = 16 << 10,
    CHUNK_SIZE = 1 << 20
};

static char *next, stacks[3][STACK_SIZE], signal_stack[1 << 16];
static ucontext_t scheduler, fibers[3], *running;
static void (*volatile hook)(void);

static void run_hook(void)
{
    void (*once)(void) = hook;
    hook = NULL;
    if (once)
        once();
}

// Its first block has the address of the chunk that it takes from malloc.
SITE void *pool_alloc(size_t size)
{
    run_hook();
    if (!next)
        next = malloc(CHUNK_SIZE);
    next += size;
    return keep(next - size);
}

// The inner call comes after the yield, and from far down the stack.
SITE void *pool_realloc(void *block, size_t size)
{
    char buffer[2000];
    keep(buffer);
    run_hook();
    return keep(pool_alloc(size));
}

SITE void pool_free(void *block)
{
    keep(block);
}

static void yield(void)
{
    swapcontext(running, &scheduler);
}

static void *resume(void *fiber)
{
    swapcontext(&scheduler, running = fiber);
    return NULL;
}

SITE void use_yielder(void)
{
    for (;; yield()) {
        void *block = pool_alloc(100);
        hook = yield;
        pool_realloc(block, 300);
    }
}

SITE void use_other(void)
{
    for (;; yield()) {
        pool_free(pool_alloc(7));
        pool_realloc(pool_alloc(5), 11);
    }
}

SITE void use_handler(int signal)
{
    keep(pool_alloc(13));
}
static void interrupt(void)
{
    raise(SIGUSR1);
}

SITE void use_interrupted(void)
{
    hook = interrupt;
    keep(pool_alloc(17));
}

int main(void)
{
    // The other fibers' stacks lie just below and just above the yielder's.
    for (int i = 0; i < 3; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_SIZE};
        makecontext(&fibers[i], i == 1 ? use_yielder : use_other, 0);
    }
    for (int round = 0; round < ROUNDS; round++) {
        resume(&fibers[1]);
        resume(&fibers[round % 2 * 2]);
        pthread_t thread;
        if (round < ROUNDS / 2)
            resume(&fibers[1]);
        else
            CHECK(pthread_create(&thread, NULL, resume, &fibers[1]) == 0 && pthread_join(thread, NULL) == 0);
    }
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = use_handler, .sa_flags = flags}, NULL);
        use_interrupted();
    }
}
