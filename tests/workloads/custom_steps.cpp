// Functions that are awkward as steps. The argument picks a case; each prints what it computed.
#include <csetjmp>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <thread>
#include <ucontext.h>
#include <unistd.h>

#define STEP extern "C" __attribute__((noipa))

static void *volatile sink;

static void allocate(size_t size)
{
    sink = malloc(size);
    free(sink);
}

STEP void recurse(int depth)
{
    if (depth > 1)
        recurse(depth - 1);
    allocate(100);
}

STEP void inner()
{
    allocate(10);
}

STEP void outer()
{
    allocate(1000);
    inner();
    inner();
    allocate(1000);
}

STEP int tail_target(int value)
{
    allocate(30);
    return value + 1;
}

STEP int tail_caller(int value)
{
    allocate(7);
    return tail_target(value);
}

STEP int tail_indirect(int (*next)(int), int value)
{
    allocate(7);
    return next(value);
}

STEP __attribute__((cold)) int rarely(int value)
{
    return value * 2;
}

STEP int with_cold_part(int value)
{
    if (value % 10 == 0) {
        int result = rarely(value);
        allocate(500);
        return result + rarely(result);
    }
    return value;
}

STEP void may_throw(int value)
{
    allocate(40);
    if (value % 4 == 0)
        throw std::exception();
}

static jmp_buf recovery;

STEP void may_jump(int value)
{
    allocate(40);
    if (value % 4 == 0)
        longjmp(recovery, 1);
}

static ucontext_t scheduler, fibers[2];

STEP void yielding(int fiber)
{
    allocate(50);
    swapcontext(&fibers[fiber], &scheduler);
    sink = nullptr;
}

static void fiber_main(int fiber)
{
    for (int i = 0; i < 10; i++)
        yielding(fiber);
}

static void run_fibers()
{
    static char stacks[2][1 << 16];
    for (int fiber = 0; fiber < 2; fiber++) {
        getcontext(&fibers[fiber]);
        fibers[fiber].uc_stack = {.ss_sp = stacks[fiber], .ss_flags = 0, .ss_size = sizeof(stacks[fiber])};
        fibers[fiber].uc_link = &scheduler;
        makecontext(&fibers[fiber], reinterpret_cast<void (*)()>(fiber_main), 1, fiber);
    }
    for (int turn = 0; turn < 22; turn++)
        swapcontext(&scheduler, &fibers[turn % 2]);
}

struct request {
    long number;
    const char *route;
    char user[16];
};

STEP void serve(const request *, int)
{
    allocate(20);
}

STEP void farm_out()
{
    std::thread([] {
        for (int i = 0; i < 100; i++)
            allocate(10000);
    }).join();
}

STEP void read_line()
{
    puts("reading");
    fflush(stdout);
    char newline;
    if (read(0, &newline, 1) != 1)
        exit(1);
    sink = nullptr;
}

namespace shop
{
struct Cart {
    template <class T> __attribute__((noipa)) void add(T)
    {
        allocate(sizeof(T));
    }
};
} // namespace shop

static int run_once(const char *name, int i)
{
    auto is = [name](const char *other) { return strcmp(name, other) == 0; };
    if (is("recursion"))
        recurse(5);
    if (is("nesting"))
        outer();
    if (is("tail"))
        return tail_caller(i) + tail_indirect(tail_target, i);
    if (is("cold"))
        return with_cold_part(i);
    if (is("throw")) {
        try {
            may_throw(i);
        } catch (const std::exception &) {
            allocate(1000000);
            return 1;
        }
    }
    if (is("longjmp")) {
        if (setjmp(recovery)) {
            allocate(1000000);
            return 1;
        }
        may_jump(i);
    }
    if (is("names")) {
        request next = {1000 + i, i % 4 ? "/search" : "/login", "ada"};
        serve(&next, -(i % 2));
    }
    if (is("templates")) {
        shop::Cart().add('c');
        shop::Cart().add(1.0);
    }
    return 0;
}

int main(int, char **argv)
{
    int sum = 0;
    for (int i = 0; i < 100; i++)
        sum += run_once(argv[1], i);
    if (strcmp(argv[1], "fibers") == 0)
        run_fibers();
    if (strcmp(argv[1], "workers") == 0)
        farm_out();
    for (int i = 0; strcmp(argv[1], "open") == 0 && i < 3; i++)
        read_line();
    for (int i = 0; strcmp(argv[1], "unbounded") == 0 && i < 20000; i++)
        serve(nullptr, i);
    printf("%d\n", sum);
}
