/* Runs the fast path of a landing from each site of some functions, which must do what they did before. */
#include "unit.h"

#include <fcntl.h>
#include <math.h>
#include <sys/mman.h>

#include "binary/landing.h"
#include "inprocess/hooks/gaps.h"

TEST(the_gaps_in_whole_numbers_agree_with_libm)
{
    uint64_t random = 1;
    for (int i = 0; i < 100000; i++) {
        uint64_t bits = poisson_random(&random) >> i % 60 | 1;
        double expected = 64 - log2((double)bits);
        assert_true(fabs((double)gap_negative_log2(bits) / (1 << GAP_FRACTION_BITS) - expected) < 1e-7);
    }
}

/* The tolerance is six standard deviations. */
TEST(the_mean_gap_is_the_interval)
{
    uint64_t random = 2, sum = 0;
    for (int i = 0; i < 1000000; i++)
        sum += gap_draw(&random, 1 << 20);
    assert_true(fabs((double)sum / 1e6 / (1 << 20) - 1) < 0.006);
}

#ifdef __x86_64__

/* Each function returns three times its argument. The page after them is for the landing. */
__asm__(".pushsection .text.patched, \"ax\"\n"
        ".macro function name\n .balign 64\n .globl \\name\n .type \\name, @function\n \\name: "
        ".cfi_startproc\n .endm\n"
        ".macro end name\n .cfi_endproc\n .size \\name, . - \\name\n .endm\n"
        ".balign 4096\n"
        "function with_frame\n"
        "  push %rbx; mov %rdi, %rbx; sub $32, %rsp; lea factor(%rip), %rdi; mov (%rdi), %rax\n"
        "  imul %rbx, %rax; add $32, %rsp; pop %rbx; ret\n"
        "end with_frame\n"
        "function with_call\n"
        "  push %rbx; call triple; pop %rbx; ret\n"
        "end with_call\n"
        "function with_branch\n"
        "  cmp $100, %rdi; {disp32} ja 1f; lea (%rdi, %rdi), %rax; add %rdi, %rax; ret\n"
        "1: imul $3, %rdi, %rax; ret\n"
        "end with_branch\n"
        "function with_inner_target\n"
        "  xor %eax, %eax; mov $3, %ecx; 1: add %rdi, %rax; dec %ecx; jnz 1b; ret\n"
        "end with_inner_target\n"
        "function with_pop\n"
        "  push %rbp; mov %rsp, %rbp; pop %rbp; {disp32} jmp 1f; 1: lea (%rdi, %rdi, 2), %rax; ret\n"
        "end with_pop\n"
        "function triple\n"
        "  lea (%rdi, %rdi, 2), %rax; ret\n"
        "end triple\n"
        "factor: .quad 3\n"
        ".balign 4096\n"
        ".globl landing_page\n landing_page: .skip 4096\n"
        ".popsection");

typedef uint64_t tripler(uint64_t value);
tripler with_frame, with_call, with_branch, with_inner_target, with_pop;
extern uint8_t landing_page[COPY_PAGE];

static void aim(uint8_t *end)
{
    int32_t distance = (int32_t)(landing_page - end);
    memcpy(end - sizeof(distance), &distance, sizeof(distance));
}

/* Here the whole distance is written, so that the landing can be anywhere. */
static void check_site(tripler *function, const struct hookable_function *hookable,
                       const struct hook_site *site)
{
    static struct hook_counter counters[HOOK_COUNTERS];
    const uint64_t gap = 1000000;
    for (size_t i = 0; i < HOOK_COUNTERS; i++)
        counters[i].gap = gap;
    uint8_t *code = (uint8_t *)function, original[HOOK_PROLOGUE_BYTES];
    struct machine_code landing =
        landing_generate(&(struct landing_request){hookable,
                                                   site,
                                                   (uintptr_t)code,
                                                   (uintptr_t)landing_page,
                                                   {.frame_size = PAD_LEAST_FRAME},
                                                   &(struct landing_links){.counters = (uintptr_t)counters}});
    assert_int_not_equal(landing.size, 0);
    memcpy(landing_page, landing.bytes, landing.size);
    memcpy(original, code, sizeof(original));
    code[site->opcode] = site->is_jump_already ? code[site->opcode] : HOOK_JUMP_OPCODE;
    aim(code + site->opcode + HOOK_JUMP_SIZE);
    if (site->branch_end)
        aim(code + site->branch_end);
    assert_int_equal(function(7), 21);
    assert_int_equal(function(500), 1500);
    memcpy(code, original, sizeof(original));
    uint64_t counted = 0;
    for (size_t i = 0; i < HOOK_COUNTERS; i++)
        counted += gap - counters[i].gap;
    assert_int_equal(counted, 507);
}

/* Returns a bit for the offset of each instruction that has a site. */
static uint64_t check_function(tripler *function, const char *name)
{
    AUTO_CLOSE int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    GUARD(binary_close) struct binary *binary = binary_open(fd, "/proc/self/exe", -1);
    assert_int_equal(mprotect(landing_page - COPY_PAGE, 2UL * COPY_PAGE, PROT_READ | PROT_WRITE | PROT_EXEC),
                     0);
    struct hookable_function hookable = {hook_sites_find(binary, binary_find_symbol(binary, name), 1, -1),
                                         {.site_flags = SITE_LEAF},
                                         .has_plain_arguments = true,
                                         .count = NO_ARGUMENT,
                                         .block = NO_ARGUMENT};
    uint64_t offsets = 0;
    vector_for_each(site, &hookable.sites.list) {
        /* That would spoil the next instruction, if it began within the distance. */
        if (!site->inner_starts)
            check_site(function, &hookable, site);
        offsets |= 1ULL << site->instruction;
    }
    vector_free(&hookable.sites.list);
    return offsets;
}

#define CHECK_FUNCTION(name) check_function(name, #name)

TEST(a_landing_undoes_the_prologue_and_replays_it)
{
    assert_int_equal(CHECK_FUNCTION(with_frame) & 0x8113, 0x8113);
}

TEST(a_call_is_a_site_and_still_returns_to_its_function)
{
    assert_int_equal(CHECK_FUNCTION(with_call), 1 << 0 | 1 << 1);
}

TEST(past_a_branch_both_ways_are_counted_once)
{
    assert_int_equal(CHECK_FUNCTION(with_branch) & 0x411, 0x411);
}

TEST(no_site_lies_where_a_loop_comes_back_to)
{
    assert_int_equal(CHECK_FUNCTION(with_inner_target), 1 << 0 | 1 << 2);
}

TEST(a_jump_after_the_frame_is_taken_down_is_a_site)
{
    assert_int_equal(CHECK_FUNCTION(with_pop) >> 5, 1);
}

#endif

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gaps_in_whole_numbers_agree_with_libm),
        cmocka_unit_test(the_mean_gap_is_the_interval),
#ifdef __x86_64__
        cmocka_unit_test(a_landing_undoes_the_prologue_and_replays_it),
        cmocka_unit_test(a_call_is_a_site_and_still_returns_to_its_function),
        cmocka_unit_test(past_a_branch_both_ways_are_counted_once),
        cmocka_unit_test(no_site_lies_where_a_loop_comes_back_to),
        cmocka_unit_test(a_jump_after_the_frame_is_taken_down_is_a_site),
#endif
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
