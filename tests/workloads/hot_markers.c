// Hits markers until its input has a line, and then as its second part says. Prints how many steps the first
// part had. The registers, the flags and the red zone must come through a marker as they were.
#include "case.h"
#include "heapstep.h"
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <ucontext.h>

static volatile int is_hot = 1;
static ucontext_t caller, fiber;

SITE void check_state_survives(uint64_t value)
{
    uint64_t red_zone, scratch;
    unsigned char carry, overflow;
    __asm__ volatile("mov %[value], -128(%%rsp)\n"
                     "mov %[value], %%r11\n"
                     "mov %[value], %%rax\n"
                     "add %%rax, %%rax\n" HEAPSTEP_NOTE_("heapstep", "step_end", "0",
                                                         "") "setc %[carry]\n"
                                                             "seto %[overflow]\n"
                                                             "mov -128(%%rsp), %[red_zone]\n"
                                                             "lea (%%rax, %%r11), %[scratch]\n"
                     : [carry] "=&r"(carry), [overflow] "=&r"(overflow), [red_zone] "=&r"(red_zone),
                       [scratch] "=&r"(scratch)
                     : [value] "r"(value)
                     : "rax", "r11", "memory");
    CHECK(red_zone == value && scratch == 3 * value && carry == value >> 63 &&
          overflow == ((value ^ value << 1) >> 63));
}

static void *spin(void *unused)
{
    uintptr_t count = 0;
    for (; is_hot; count++) {
        HEAPSTEP_STEP_BEGIN("hot");
        check_state_survives(count * 0x9e3779b97f4a7c15);
    }
    return (void *)count;
}

SITE void step(const char *kind, const char *id, size_t bytes)
{
    HEAPSTEP_STEP_BEGIN_ID(kind, id);
    free(keep(malloc(bytes)));
    HEAPSTEP_STEP_END();
}

static void run_fiber(void)
{
    HEAPSTEP_STEP_BEGIN("fiber");
    swapcontext(&fiber, &caller);
    free(keep(malloc(7)));
    HEAPSTEP_STEP_END();
}

static void second_part(const char *on_heap, const char *unreadable)
{
    static char fiber_stack[1 << 16];
    char on_stack[] = "on the stack";
    step("constant", on_stack, 10);
    step(on_stack, NULL, 20);
    step(on_heap, "id", 30);
    step(unreadable, NULL, 40);
    HEAPSTEP_PLAN("encoder", "128x4", 4096);
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof(fiber_stack)};
    fiber.uc_link = &caller;
    makecontext(&fiber, run_fiber, 0);
    swapcontext(&caller, &fiber);
    step("beside the fiber", NULL, 50);
    swapcontext(&caller, &fiber);
}

int main(void)
{
    const char *on_heap = strdup("on the heap");
    const char *unreadable = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pthread_t thread;
    void *count;
    char line;
    case_begin();
    CHECK(pthread_create(&thread, NULL, spin, NULL) == 0 && read(0, &line, 1) == 1);
    is_hot = 0;
    CHECK(pthread_join(thread, &count) == 0);
    // The pauses let heapstep learn the places, so that the later rounds go through the ring.
    for (int i = 0; i < 100; i++) {
        second_part(on_heap, unreadable);
        poll(NULL, 0, 2);
    }
    printf("%lu\n", (unsigned long)count);
    fflush(stdout);
    return case_end();
}
