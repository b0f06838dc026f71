// Programs that hooks must leave alone, or must not get in the way of. The argument names one.
#include "case.h"
#include <execinfo.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

SITE void *site_block(void)
{
    return keep(malloc(100));
}

static void churn(int count)
{
    for (int i = 0; i < count; i++)
        free(site_block());
}

static void kill_on(unsigned call)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}) == 0);
}

// Each page whose access differs from its neighbours' is a mapping of its own.
static void use_up_mappings(void)
{
    const size_t page = (size_t)getpagesize(), size = page << 22;
    char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0),
         *at = start;
    CHECK(start != MAP_FAILED);
    while (mprotect(at, page, PROT_READ) == 0)
        CHECK((at += 2 * page) < start + size);
    CHECK(munmap(start, 300 * page) == 0);
}

static void print_backtrace(int number)
{
    void *frames[64];
    backtrace_symbols_fd(frames, backtrace(frames, 64), 1);
    _exit(0);
}

// glibc finds the top chunk's size overwritten, and aborts inside malloc.
SITE void crash_in_malloc(void)
{
    char *last = keep(malloc(100000));
    memset(last + 100000, 0xff, 32);
    keep(malloc(10000));
}

int main(int argc, char **argv)
{
    const char *hazard = argv[1];
    void *frame;
    if (strcmp(hazard, "strict filter") == 0 || strcmp(hazard, "lenient filter") == 0)
        kill_on(*hazard == 's' ? SYS_memfd_create : SYS_reboot);
    if (strcmp(hazard, "locked") == 0)
        CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    if (strcmp(hazard, "few addresses") == 0)
        CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){64 << 20, 64 << 20}) == 0);
    if (strcmp(hazard, "many mappings") == 0)
        use_up_mappings();
    if (strcmp(hazard, "no descriptor") == 0)
        CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
    case_begin();
    churn(5000);
    if (strcmp(hazard, "crash") == 0) {
        backtrace(&frame, 1); // which loads the unwinder
        signal(SIGABRT, print_backtrace);
        crash_in_malloc();
    }
    // From each of these on, reading the time stamp counter is fatal.
    if (strcmp(hazard, "no time stamps") == 0)
        CHECK(prctl(PR_SET_TSC, PR_TSC_SIGSEGV) == 0);
    if (strcmp(hazard, "strict mode") == 0)
        CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
    churn(5000);
    syscall(SYS_exit, case_end());
}
