/* Verdicts on seccomp filters. The judge is the kernel, which runs the same filters in a forked child. */
#include "unit.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel/seccomp_filter.h"

/* Linux has no calls with numbers from here on, so one that is allowed does nothing, and gives ENOSYS. */
enum {
    FIRST_CALL = 5000,
    TREE_CALLS = 60
};

#define STATEMENT(code, k) ((struct sock_filter)BPF_STMT(code, k))
#define JUMP(test, k, if_true, if_false)                                                                     \
    ((struct sock_filter)BPF_JUMP(BPF_JMP | (test), k, if_true, if_false))
#define LOAD(field) STATEMENT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define LOAD_HIGH(field) STATEMENT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field) + 4)
#define ALLOW STATEMENT(BPF_RET, SECCOMP_RET_ALLOW)
#define REFUSE STATEMENT(BPF_RET, SECCOMP_RET_ERRNO | EDOM)
#define EMIT(filter, ...)                                                                                    \
    emit(filter, (struct sock_filter[]){__VA_ARGS__},                                                        \
         sizeof((struct sock_filter[]){__VA_ARGS__}) / sizeof(struct sock_filter))

struct filter {
    struct sock_filter code[BPF_MAXINSNS];
    unsigned short length;
};

static const struct seccomp_data ALL_KNOWN;

static void emit(struct filter *filter, const struct sock_filter *code, size_t length)
{
    assert_true(filter->length + length <= BPF_MAXINSNS);
    memcpy(&filter->code[filter->length], code, length * sizeof(*code));
    filter->length += length;
}

/* Every filter lets the child's real calls through. */
static void begin(struct filter *filter)
{
    filter->length = 0;
    EMIT(filter, LOAD(arch), JUMP(BPF_JEQ, SECCOMP_NATIVE_ARCH, 1, 0), REFUSE, LOAD(nr),
         JUMP(BPF_JGE, FIRST_CALL, 1, 0), ALLOW);
}

static struct seccomp_data call_with(int number, uint64_t argument)
{
    return (struct seccomp_data){.nr = number, .arch = SECCOMP_NATIVE_ARCH, .args = {argument}};
}

static enum seccomp_verdict judge(const struct filter *filter, struct seccomp_data call,
                                  struct seccomp_data unknown)
{
    return seccomp_filter_judge(filter->code, filter->length, &call, &unknown);
}

static void make_calls(const struct sock_fprog *program, const struct seccomp_data *calls, size_t count,
                       enum seccomp_verdict *verdicts)
{
    signal(SIGSYS, SIG_DFL);
    prctl(PR_SET_DUMPABLE, 0);
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, program) < 0)
        _exit(1);
    for (size_t i = 0; i < count; i++) {
        const __u64 *args = calls[i].args;
        verdicts[i] = SECCOMP_FORBIDS; /* which stands if the call kills us */
        if (syscall(calls[i].nr, args[0], args[1], args[2], args[3], args[4], args[5]) < 0 && errno == ENOSYS)
            verdicts[i] = SECCOMP_ALLOWS;
    }
    _exit(0);
}

/* The verdicts last until the next question. A child that is killed is followed by another. */
static const enum seccomp_verdict *ask_kernel(struct filter *filter, const struct seccomp_data *calls,
                                              size_t count)
{
    const size_t max_calls = 1024;
    static enum seccomp_verdict *verdicts;
    if (!verdicts)
        verdicts = mmap(NULL, max_calls * sizeof(*verdicts), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    assert_true(verdicts != MAP_FAILED && count <= max_calls);
    for (size_t i = 0; i < count; i++)
        verdicts[i] = SECCOMP_MAY_FORBID;
    for (size_t i = 0; i < count; i++) {
        if (verdicts[i] != SECCOMP_MAY_FORBID)
            continue;
        pid_t child = fork();
        if (child == 0)
            make_calls(&(struct sock_fprog){filter->length, filter->code}, calls + i, count - i,
                       verdicts + i);
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS));
    }
    return verdicts;
}

/* Returns how many of the calls are allowed. */
static size_t expect_kernels_verdicts(struct filter *filter, const struct seccomp_data *calls, size_t count)
{
    const enum seccomp_verdict *verdicts = ask_kernel(filter, calls, count);
    size_t allowed = 0;
    for (size_t i = 0; i < count; i++) {
        assert_int_equal(judge(filter, calls[i], ALL_KNOWN), verdicts[i]);
        allowed += verdicts[i] == SECCOMP_ALLOWS;
    }
    return allowed;
}

TEST(only_allow_and_log_let_a_call_through)
{
    static const uint32_t actions[] = {
        SECCOMP_RET_ALLOW, SECCOMP_RET_ALLOW | 7,   SECCOMP_RET_LOG,          SECCOMP_RET_ERRNO,
        SECCOMP_RET_TRAP,  SECCOMP_RET_KILL_THREAD, SECCOMP_RET_KILL_PROCESS, 0x7ffe0000,
        0xffff0000};
    struct filter filter;
    begin(&filter);
    EMIT(&filter, LOAD(args[0]), STATEMENT(BPF_RET | BPF_A, 0));
    struct seccomp_data calls[ARRAY_SIZE(actions)];
    for (size_t i = 0; i < ARRAY_SIZE(actions); i++)
        calls[i] = call_with(FIRST_CALL, actions[i]);
    assert_int_equal(expect_kernels_verdicts(&filter, calls, ARRAY_SIZE(calls)), 3);
    assert_int_equal(judge(&filter, calls[0], (struct seccomp_data){.args = {UINT64_MAX}}),
                     SECCOMP_MAY_FORBID);
    /* With nobody listening these give ENOSYS too, so the child cannot tell them from an allowed call. */
    assert_int_equal(judge(&filter, call_with(FIRST_CALL, SECCOMP_RET_TRACE), ALL_KNOWN), SECCOMP_FORBIDS);
    assert_int_equal(judge(&filter, call_with(FIRST_CALL, SECCOMP_RET_USER_NOTIF), ALL_KNOWN),
                     SECCOMP_FORBIDS);
}

/* Allowed; refused; allowed above a 64-bit limit; and refused with two bits set, as libseccomp writes them.
 */
static void emit_rule(struct filter *filter, int number)
{
    const struct sock_filter clear = STATEMENT(BPF_ALU | BPF_AND, 0), mask = STATEMENT(BPF_ALU | BPF_AND, 6);
    if (number % 4 < 2)
        EMIT(filter, JUMP(BPF_JEQ, number, 0, 1), number % 4 ? REFUSE : ALLOW, REFUSE);
    else if (number % 4 == 2)
        EMIT(filter, LOAD_HIGH(args[0]), JUMP(BPF_JGT, 1, 3, 0), JUMP(BPF_JEQ, 1, 0, 3), LOAD(args[0]),
             JUMP(BPF_JGT, 40, 0, 1), ALLOW, REFUSE);
    else
        EMIT(filter, LOAD_HIGH(args[0]), clear, JUMP(BPF_JEQ, 0, 0, 4), LOAD(args[0]), mask,
             JUMP(BPF_JEQ, 6, 0, 1), REFUSE, ALLOW);
}

/* NOLINTNEXTLINE(misc-no-recursion): it is as deep as the tree. */
static void emit_tree(struct filter *filter, int first, int last)
{
    if (first == last) {
        emit_rule(filter, first);
        return;
    }
    int middle = (first + last) / 2;
    EMIT(filter, JUMP(BPF_JGT, middle, 0, 1), JUMP(BPF_JA, 0, 0, 0));
    size_t lower_half = filter->length;
    emit_tree(filter, first, middle);
    filter->code[lower_half - 1].k = filter->length - lower_half;
    emit_tree(filter, middle + 1, last);
}

TEST(a_binary_tree_with_argument_tests_is_judged_exactly)
{
    static const uint64_t arguments[] = {0, 2, 6, 41, 1ULL << 32 | 40, 1ULL << 32 | 41, 2ULL << 32 | 7};
    const struct seccomp_data first_unknown = {.args = {UINT64_MAX}};
    const struct seccomp_data rest_unknown = {.instruction_pointer = UINT64_MAX, .args = {0, UINT64_MAX}};
    struct filter filter;
    begin(&filter);
    emit_tree(&filter, FIRST_CALL, FIRST_CALL + TREE_CALLS - 1);
    struct seccomp_data calls[TREE_CALLS][ARRAY_SIZE(arguments)];
    for (int call = 0; call < TREE_CALLS; call++)
        for (size_t i = 0; i < ARRAY_SIZE(arguments); i++)
            calls[call][i] = call_with(FIRST_CALL + call, arguments[i]);
    const enum seccomp_verdict *verdicts = ask_kernel(&filter, *calls, TREE_CALLS * ARRAY_SIZE(arguments));
    for (int call = 0; call < TREE_CALLS; call++, verdicts += ARRAY_SIZE(arguments)) {
        enum seccomp_verdict common = verdicts[0];
        for (size_t i = 0; i < ARRAY_SIZE(arguments); i++) {
            assert_int_equal(judge(&filter, calls[call][i], rest_unknown), verdicts[i]);
            common = verdicts[i] == common ? common : SECCOMP_MAY_FORBID;
        }
        assert_int_equal(judge(&filter, calls[call][0], first_unknown), common);
    }
}

static uint32_t draw(uint32_t limit)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (uint32_t)jrand48(seed) / 16 % limit;
}

/* Small numbers make equal values likely, and the others reach the sign bit. */
static uint32_t draw_word(void)
{
    return draw(3) ? draw(8) : draw(2) ? -draw(8) : draw(1 << 16) << 16 | draw(1 << 16);
}

/* It jumps over no more than `room` instructions. */
static struct sock_filter draw_instruction(uint32_t room)
{
    static const uint16_t operations[] = {BPF_ADD, BPF_SUB, BPF_MUL, BPF_AND, BPF_OR, BPF_XOR};
    static const uint16_t tests[] = {BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET};
    uint16_t source = draw(2) ? BPF_X : BPF_K, load = draw(2) ? BPF_LD : BPF_LDX;
    uint32_t word = draw_word(), skip = draw(room + 1), other_skip = draw(MIN(room, 1) + 1);
    const struct sock_filter choices[] = {
        LOAD(args[0]),
        STATEMENT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args) + 4 * (size_t)(word % 12)),
        STATEMENT(load | (skip ? BPF_IMM : BPF_LEN), word),
        STATEMENT(load | BPF_MEM, word % 2),
        STATEMENT(source == BPF_X ? BPF_STX : BPF_ST, word % 2),
        STATEMENT(BPF_MISC | (source == BPF_X ? BPF_TAX : BPF_TXA), 0),
        STATEMENT(BPF_ALU | operations[draw(ARRAY_SIZE(operations))] | source, word),
        STATEMENT(BPF_ALU | operations[draw(ARRAY_SIZE(operations))] | source, word),
        STATEMENT(BPF_ALU | (skip % 2 ? BPF_LSH : BPF_RSH) | source, word % 32),
        STATEMENT(BPF_ALU | (skip % 2 ? BPF_NEG : BPF_DIV | source), word | 1),
        JUMP(tests[draw(ARRAY_SIZE(tests))] | source, word, skip, other_skip),
        JUMP(tests[draw(ARRAY_SIZE(tests))] | source, word, other_skip, skip),
        JUMP(BPF_JA, other_skip, 0, 0)};
    return choices[draw(ARRAY_SIZE(choices))];
}

/* A call's number picks one of many random programs, so that one child can try them all. */
static void emit_random_program(struct filter *filter, int number)
{
    const uint32_t length = 1 + draw(12);
    EMIT(filter, JUMP(BPF_JEQ, number, 0, length + 8), LOAD(args[1]), STATEMENT(BPF_MISC | BPF_TAX, 0),
         STATEMENT(BPF_STX, 0), LOAD(args[0]), STATEMENT(BPF_ST, 1));
    for (uint32_t room = length; room > 0; room--) {
        struct sock_filter instruction = draw_instruction(room);
        emit(filter, &instruction, 1);
    }
    struct sock_filter last_test = JUMP(draw(2) ? BPF_JSET : BPF_JGT, draw_word(), 0, 1);
    EMIT(filter, last_test, ALLOW, REFUSE);
}

TEST(random_filters_get_the_kernels_verdict_and_no_false_certainty)
{
    enum {
        ROUNDS = 20,
        PROGRAMS = 60,
        VARIANTS = 16
    };
    size_t allowed = 0, seen[SECCOMP_FORBIDS + 1] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        struct filter filter;
        begin(&filter);
        static struct seccomp_data calls[PROGRAMS * VARIANTS], unknown[PROGRAMS];
        for (size_t program = 0; program < PROGRAMS; program++) {
            emit_random_program(&filter, FIRST_CALL + (int)program);
            for (size_t i = 0; i < ARRAY_SIZE(calls->args); i++) {
                uint64_t high = draw_word(), argument = high << 32 | draw_word();
                uint64_t mask = unknown[program].args[i] = draw(2) ? 0 : draw(2) ? UINT64_MAX : draw_word();
                for (size_t at = program * VARIANTS; at < (program + 1) * VARIANTS; at++) {
                    calls[at].nr = FIRST_CALL + (int)program;
                    calls[at].arch = SECCOMP_NATIVE_ARCH;
                    calls[at].args[i] = argument ^ (mask & draw_word() * 0x100000001ULL);
                }
            }
        }
        EMIT(&filter, REFUSE);
        allowed += expect_kernels_verdicts(&filter, calls, ARRAY_SIZE(calls));
        /* The variants of a call differ only in its unknown bits, and the kernel has confirmed each. */
        for (size_t at = 0; at < ARRAY_SIZE(calls); at++) {
            enum seccomp_verdict verdict = judge(&filter, calls[at - at % VARIANTS], unknown[at / VARIANTS]);
            seen[verdict]++;
            if (verdict != SECCOMP_MAY_FORBID)
                assert_int_equal(verdict, judge(&filter, calls[at], ALL_KNOWN));
        }
    }
    const size_t tenth = ROUNDS * PROGRAMS * VARIANTS / 10;
    assert_in_range(allowed, tenth, 9 * tenth);
    for (size_t i = 0; i < ARRAY_SIZE(seen); i++)
        assert_true(seen[i] > tenth);
}

/* It has more than 2^2000 paths, so following them one by one would never end. */
TEST(the_longest_filter_may_branch_on_unknown_bits_throughout)
{
    struct filter filter;
    begin(&filter);
    EMIT(&filter, LOAD(args[0]));
    while (filter.length + 2 < BPF_MAXINSNS)
        EMIT(&filter, JUMP(BPF_JSET, 1U << filter.length % 31, 0, 1), STATEMENT(BPF_LDX, filter.length));
    EMIT(&filter, ALLOW);
    struct seccomp_data call = call_with(FIRST_CALL, 0), unknown = {.args = {UINT64_MAX}};
    assert_int_equal(expect_kernels_verdicts(&filter, &call, 1), 1);
    assert_int_equal(judge(&filter, call, unknown), SECCOMP_ALLOWS);
}

TEST(what_the_kernel_would_not_load_is_never_allowed)
{
    const struct sock_filter faults[] = {STATEMENT(BPF_LD | BPF_W | BPF_ABS, sizeof(struct seccomp_data)),
                                         STATEMENT(BPF_LD | BPF_W | BPF_ABS, 62),
                                         STATEMENT(BPF_LD | BPF_B | BPF_ABS, 0),
                                         STATEMENT(BPF_LD | BPF_MEM, BPF_MEMWORDS),
                                         STATEMENT(BPF_ST, BPF_MEMWORDS),
                                         STATEMENT(BPF_ALU | BPF_MOD, 3),
                                         JUMP(BPF_JA, UINT32_MAX, 0, 0),
                                         JUMP(BPF_JEQ, 0, 1, 1),
                                         JUMP(0x50, 0, 0, 0)};
    struct filter filter = {0};
    assert_int_equal(judge(&filter, ALL_KNOWN, ALL_KNOWN), SECCOMP_MAY_FORBID);
    for (size_t i = 0; i < ARRAY_SIZE(faults); i++) {
        filter.length = 0;
        EMIT(&filter, faults[i], ALLOW);
        assert_int_equal(judge(&filter, ALL_KNOWN, ALL_KNOWN), SECCOMP_MAY_FORBID);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_allow_and_log_let_a_call_through),
        cmocka_unit_test(a_binary_tree_with_argument_tests_is_judged_exactly),
        cmocka_unit_test(random_filters_get_the_kernels_verdict_and_no_false_certainty),
        cmocka_unit_test(the_longest_filter_may_branch_on_unknown_bits_throughout),
        cmocka_unit_test(what_the_kernel_would_not_load_is_never_allowed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
