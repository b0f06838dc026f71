/* Unwinds copies of this program's own stack, through the system's C library. */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <ucontext.h>

#include "base/vector.h"
#include "binary/unwind_copy.h"
#include "unit.h"

#define NOT_INLINED __attribute__((noinline, no_sanitize("address")))

enum {
    STACK_BYTES = 1 << 20,
    MAX_DEPTH = 64
};

struct module {
    struct binary *binary;
    uint64_t bias, start, end;
};

static VECTOR(struct module) modules;
static uint8_t stack[STACK_BYTES] __attribute__((aligned(4096))), stack_bytes[STACK_BYTES];
static struct stack_copy copy;
static volatile size_t array_size = 100;

static int add_module(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                      __attribute__((unused)) void *context)
{
    const char *path = *info->dlpi_name ? info->dlpi_name : "/proc/self/exe";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    for (const Elf64_Phdr *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum;
         segment++) {
        uint64_t start = info->dlpi_addr + segment->p_vaddr;
        if (fd >= 0 && segment->p_type == PT_LOAD && segment->p_flags & PF_X)
            vector_push(&modules, (struct module){binary_open(fd, path, -1), info->dlpi_addr, start,
                                                  start + segment->p_memsz});
    }
    return 0;
}

static struct binary *find_binary(__attribute__((unused)) void *context, uint64_t address, uint64_t *bias)
{
    vector_for_each(module, &modules) {
        *bias = module->bias;
        if (address >= module->start && address < module->end)
            return module->binary;
    }
    return NULL;
}

NOT_INLINED static void take_copy(__attribute__((unused)) int signal_number)
{
    ucontext_t context;
    getcontext(&context);
    copy = (struct stack_copy){.ip_is_return_address = true, .find_binary = find_binary};
#ifdef __aarch64__
    uint64_t ip = context.uc_mcontext.regs[REGISTER_LINK], sp = context.uc_mcontext.sp;
    uint64_t fp = context.uc_mcontext.regs[REGISTER_FP];
#else
    const greg_t *saved = context.uc_mcontext.gregs;
    uint64_t ip = (uint64_t)saved[REG_RIP], sp = (uint64_t)saved[REG_RSP], fp = (uint64_t)saved[REG_RBP];
#endif
    copy.registers[REGISTER_IP] = ip;
    copy.registers[REGISTER_SP] = copy.start = sp;
    copy.registers[REGISTER_FP] = fp;
    copy.known_registers =
        UINT64_C(1) << REGISTER_IP | UINT64_C(1) << REGISTER_SP | UINT64_C(1) << REGISTER_FP;
    size_t skipped = sp - (uintptr_t)stack;
    for (size_t i = skipped; i < STACK_BYTES; i++)
        stack_bytes[i] = ((volatile uint8_t *)stack)[i];
    copy.bytes = stack_bytes + skipped;
    copy.size = STACK_BYTES - skipped;
}

/* With both kinds of array, gcc finds the frame through an expression. */
NOT_INLINED static void realigned(void (*callee)(int))
{
    volatile char aligned[64] __attribute__((aligned(64))), varying[array_size];
    aligned[0] = varying[0] = 0;
    callee(0);
    aligned[1] = aligned[0] + varying[0];
}

NOT_INLINED static void raises(__attribute__((unused)) int unused)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_copy}, NULL);
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_DFL);
}

NOT_INLINED static void *thread_main(void *callee)
{
    realigned((void (*)(int))callee);
    return NULL;
}

NOT_INLINED static void fiber_main(void)
{
    take_copy(0);
    array_size = 100;
}

static void run_thread(void (*callee)(int))
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof(stack));
    assert_int_equal(pthread_create(&thread, &attributes, thread_main, (void *)callee), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

/* Of this program's own frames. */
static void assert_stack(const char *expected, bool expects_whole)
{
    uint64_t addresses[MAX_DEPTH], bias = 0;
    bool is_whole;
    char names[1024] = "";
    size_t depth = unwind_copy(&copy, addresses, MAX_DEPTH, &is_whole), length = 0;
    for (size_t i = 0; i < depth; i++) {
        struct binary *binary = find_binary(NULL, addresses[i], &bias);
        assert_non_null(binary);
        if (binary == modules.items[0].binary)
            length += (size_t)snprintf(names + length, sizeof(names) - length, "%s;",
                                       binary_function_at(binary, addresses[i] - bias)->name);
    }
    assert_string_equal(names, expected);
    assert_int_equal(is_whole, expects_whole);
}

TEST(unwinds_a_realigned_frame_to_the_threads_entry)
{
    run_thread(take_copy);
    assert_stack("take_copy;realigned;thread_main;", true);
}

TEST(unwinds_through_a_signal_handler)
{
    run_thread(raises);
    assert_stack("take_copy;raises;realigned;thread_main;", true);
}

TEST(stops_at_a_fibers_entry)
{
    static ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    fiber.uc_link = &back;
    makecontext(&fiber, fiber_main, 0);
    swapcontext(&back, &fiber);
    assert_stack("take_copy;fiber_main;", true);
}

TEST(stays_short_rather_than_guess)
{
    run_thread(take_copy);
    size_t size = copy.size;
    copy.size = 64;
    assert_stack("take_copy;", false);
    copy.size = size;
    copy.known_registers &= ~(UINT64_C(1) << REGISTER_FP);
    assert_stack("take_copy;", false);
}

int main(void)
{
    dl_iterate_phdr(add_module, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(unwinds_a_realigned_frame_to_the_threads_entry),
        cmocka_unit_test(unwinds_through_a_signal_handler),
        cmocka_unit_test(stays_short_rather_than_guess),
        cmocka_unit_test(stops_at_a_fibers_entry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
