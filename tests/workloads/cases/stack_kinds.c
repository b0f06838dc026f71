// Ten allocations under each kind of frame that is hard to unwind.
#include "family.h"
#include <alloca.h>
#include <signal.h>
#include <ucontext.h>

SITE void site_leaf(size_t size)
{
    REPEAT(10) keep(malloc(size));
}

SITE void descend(int frames)
{
    if (frames > 1)
        descend(frames - 1);
    else
        site_leaf(101);
    NO_TAIL();
}
SITE void under_256_frames(void)
{
    descend(256);
    NO_TAIL();
}

SITE void megabyte_frame(int more)
{
    char room[1 << 20];
    keep(room);
    if (more)
        megabyte_frame(more - 1);
    else
        site_leaf(102);
    NO_TAIL();
}
SITE void under_large_frames(void)
{
    megabyte_frame(2);
    NO_TAIL();
}
SITE void under_alloca(void)
{
    keep(alloca(hide(70000)));
    site_leaf(103);
    NO_TAIL();
}

// gcc describes a frame that is both realigned and of variable size with a DWARF expression.
SITE void under_realigned_frame(void)
{
    _Alignas(256) char aligned[256];
    keep(aligned);
    keep(alloca(hide(100)));
    site_leaf(104);
    NO_TAIL();
}

SITE void handler(int number)
{
    site_leaf(number == SIGUSR1 ? 105 : 106);
    NO_TAIL();
}
SITE void raise_with(int number, int flags)
{
    CHECK(sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL) == 0);
    CHECK(raise(number) == 0);
}
SITE void under_signal(void)
{
    raise_with(SIGUSR1, 0);
    NO_TAIL();
}
SITE void under_alternate_stack(void)
{
    static char room[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    raise_with(SIGUSR2, SA_ONSTACK);
    NO_TAIL();
}

SITE void under_fiber(void)
{
    site_leaf(107);
    NO_TAIL();
}
SITE void switch_to_fiber(void)
{
    static char room[1 << 16];
    static ucontext_t fiber, back;
    CHECK(getcontext(&fiber) == 0);
    fiber.uc_stack = (stack_t){.ss_sp = room, .ss_size = sizeof room};
    fiber.uc_link = &back;
    makecontext(&fiber, under_fiber, 0);
    CHECK(swapcontext(&back, &fiber) == 0);
}

SITE void *under_thread(void *unused)
{
    site_leaf(108);
    return keep(unused);
}

SITE int compare(const void *left, const void *right)
{
    site_leaf(109);
    return *(const int *)left - *(const int *)right;
}
SITE void under_libc_callback(void)
{
    int pair[] = {2, 1};
    qsort(pair, 2, sizeof *pair, compare);
    CHECK(pair[0] == 1);
}

__attribute__((constructor)) SITE void under_constructor(void)
{
    site_leaf(110);
    NO_TAIL();
}
__attribute__((destructor)) SITE void under_destructor(void)
{
    site_leaf(111);
    NO_TAIL();
}

int main(void)
{
    case_begin();
    under_256_frames();
    under_large_frames();
    under_alloca();
    under_realigned_frame();
    under_signal();
    under_alternate_stack();
    switch_to_fiber();
    pthread_join(start_thread(under_thread, NULL), NULL);
    under_libc_callback();
    return case_end();
}
