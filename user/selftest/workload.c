#include "selftest/workload.h"

#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "inprocess/markers/heapstep.h"

#ifdef __clang__
#define KEPT_AS_WRITTEN __attribute__((noinline, disable_tail_calls))
#else
#define KEPT_AS_WRITTEN __attribute__((noipa, optimize("omit-frame-pointer")))
#endif

enum {
    POLL_MS = 5,
    WAIT_MS = 20,
    STRETCHES = 500,
    /* A kernel that is broken may never give a cue. These are far more than a working one needs. */
    MOST_POLLS_FOR_PROBES = 6000,
    MOST_CPU_SECONDS_FOR_SAMPLES = 10,
};

/* Stores to it keep the compiler from dropping an allocation. */
static void *volatile escape;

static void require(int condition)
{
    if (!condition)
        _exit(1);
}

static void send_figure(const char *name, uint64_t figure)
{
    HEAPSTEP_PLAN(name, "", figure);
}

static bool has_cue(int cue_fd, enum selftest_cue wanted)
{
    static unsigned received;
    for (uint8_t cue; read(cue_fd, &cue, 1) == 1;)
        received |= cue;
    return received & wanted;
}

/* heapstep holds a command until its probes are in place, but gives that up if it is starved for a second. */
static void wait_for_probes(int cue_fd)
{
    for (int poll = 0; poll < MOST_POLLS_FOR_PROBES && !has_cue(cue_fd, SELFTEST_CUE_PROBED); poll++) {
        escape = malloc(1);
        free(escape);
        usleep(POLL_MS * 1000);
    }
}

static void keep_to_one_cpu(void)
{
    cpu_set_t one_cpu;
    CPU_ZERO(&one_cpu);
    CPU_SET(sched_getcpu(), &one_cpu);
    require(sched_setaffinity(0, sizeof(one_cpu), &one_cpu) == 0);
}

/* That of the main thread, whichever thread asks. */
struct status {
    char text[8192];
};

static void read_status(struct status *status)
{
    int fd = open("/proc/self/status", O_RDONLY | O_CLOEXEC);
    ssize_t length = read(fd, status->text, sizeof(status->text) - 1);
    require(length > 0);
    status->text[length] = 0;
    close(fd);
}

static uint64_t status_field(const struct status *status, const char *name)
{
    const char *line = strstr(status->text, name);
    require(line != NULL);
    return strtoull(line + strlen(name) + 1, NULL, 10);
}

static void use_heap(void)
{
    HEAPSTEP_STEP_BEGIN(SELFTEST_HEAP);
    for (int round = 0; round < SELFTEST_ROUNDS; round++) {
        void *aligned = NULL;
        escape = malloc(SELFTEST_MALLOC_BYTES);
        escape = realloc(escape, SELFTEST_REALLOC_BYTES);
        free(escape);
        require(posix_memalign(&aligned, 256, SELFTEST_ALIGNED_BYTES) == 0);
        escape = aligned;
        free(escape);
        escape = calloc(2, SELFTEST_CALLOC_BYTES / 2);
    }
    HEAPSTEP_STEP_END();
}

KEPT_AS_WRITTEN static void selftest_called(void)
{
    getppid();
    escape = NULL;
}

static void nest_steps(void)
{
    for (int round = 0; round < SELFTEST_ROUNDS; round++) {
        HEAPSTEP_STEP_BEGIN(SELFTEST_OUTER);
        for (int inner = 0; inner < SELFTEST_INNER_PER_OUTER; inner++) {
            HEAPSTEP_STEP_BEGIN(SELFTEST_INNER);
            escape = malloc(1);
            HEAPSTEP_STEP_END();
        }
        HEAPSTEP_STEP_END();
        selftest_called();
    }
}

static struct rusage own_usage(void)
{
    struct rusage usage;
    require(getrusage(RUSAGE_THREAD, &usage) == 0);
    return usage;
}

static void work(void)
{
    for (int i = 0; i < 20000; i++)
        escape = NULL;
}

/* Stretches of time for which a thread is known to have had the CPU: the kernel counted no switch in them. */
struct stretches {
    _Atomic uint64_t count, ns;
};

/* Once it has enough, it makes way for the other thread. */
static void add_stretch(struct stretches *stretches)
{
    if (stretches->count == STRETCHES) {
        sched_yield();
        return;
    }
    struct rusage before = own_usage();
    uint64_t begin = clock_now_ns();
    work();
    uint64_t end = clock_now_ns();
    struct rusage after = own_usage();
    if (after.ru_nvcsw == before.ru_nvcsw && after.ru_nivcsw == before.ru_nivcsw) {
        stretches->ns += end - begin;
        stretches->count++;
    }
}

/* What the main thread shares with a second one on the same CPU, which first wakes it and then races it. */
struct pair {
    int pipe[2];
    atomic_int second_tid;
    _Atomic uint64_t waits_so_far; /* the main thread's count once it has blocked on the pipe; 0 before */
    _Atomic uint64_t blocked_ns;
    atomic_bool is_racing;
    struct stretches rival;
};

static bool is_main_thread_blocked(const struct pair *pair)
{
    struct status status;
    uint64_t waits = pair->waits_so_far;
    read_status(&status);
    return waits && strstr(status.text, "State:\tS") &&
           status_field(&status, "\nvoluntary_ctxt_switches") >= waits;
}

static void *wake_and_race(void *context)
{
    struct pair *pair = context;
    pair->second_tid = gettid();
    while (!is_main_thread_blocked(pair))
        usleep(POLL_MS * 1000);
    uint64_t begin = clock_now_ns();
    usleep(WAIT_MS * 1000);
    pair->blocked_ns = clock_now_ns() - begin;
    require(write(pair->pipe[1], "", 1) == 1);

    while (!pair->is_racing)
        usleep(POLL_MS * 1000);
    while (pair->rival.count < STRETCHES)
        add_stretch(&pair->rival);
    return NULL;
}

static void wait_in_step(struct pair *pair)
{
    char byte;
    HEAPSTEP_STEP_BEGIN(SELFTEST_WAIT);
    pair->waits_so_far = (uint64_t)own_usage().ru_nvcsw + 1;
    require(read(pair->pipe[0], &byte, 1) == 1);
    HEAPSTEP_STEP_END();
    send_figure(SELFTEST_WAIT_BLOCKED, pair->blocked_ns);
}

static void race_in_step(struct pair *pair)
{
    struct stretches own = {0};
    long waits = own_usage().ru_nvcsw;
    uint64_t before = clock_now_ns();
    HEAPSTEP_STEP_BEGIN(SELFTEST_RACE);
    uint64_t begin = clock_now_ns();
    pair->is_racing = true;
    while (own.count < STRETCHES || pair->rival.count < STRETCHES)
        add_stretch(&own);
    uint64_t end = clock_now_ns();
    HEAPSTEP_STEP_END();
    uint64_t after = clock_now_ns();
    send_figure(SELFTEST_RACE_WAITS, (uint64_t)(own_usage().ru_nvcsw - waits));
    send_figure(SELFTEST_RACE_OUTSIDE, after - before);
    send_figure(SELFTEST_RACE_INSIDE, end - begin);
    send_figure(SELFTEST_RACE_OWN, own.ns);
    send_figure(SELFTEST_RACE_RIVAL, pair->rival.ns);
}

static void use_scheduler(void)
{
    struct pair pair = {0};
    pthread_t second;
    require(pipe(pair.pipe) == 0 && pthread_create(&second, NULL, wake_and_race, &pair) == 0);
    wait_in_step(&pair);
    race_in_step(&pair);
    pthread_join(second, NULL);
    /* The join returns before the kernel is done with the thread, which could then still be sampled. */
    while (tgkill(getpid(), pair.second_tid, 0) == 0)
        usleep(POLL_MS * 1000);
}

static void work_until_sampled(int cue_fd)
{
    uint64_t limit = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + MOST_CPU_SECONDS_FOR_SAMPLES * NS_PER_S;
    HEAPSTEP_STEP_BEGIN(SELFTEST_SAMPLED);
    while (!has_cue(cue_fd, SELFTEST_CUE_SAMPLED) && clock_read_ns(CLOCK_THREAD_CPUTIME_ID) < limit)
        work();
    HEAPSTEP_STEP_END();
}

/* NOLINTNEXTLINE(misc-no-recursion): the stack is what is being tested. */
KEPT_AS_WRITTEN static void selftest_descend(int levels)
{
    if (levels)
        selftest_descend(levels - 1);
    else
        escape = malloc(1);
    escape = NULL;
}

static const char *const status_fields[] = {"VmPeak", "VmSize", "VmRSS", "VmHWM", "VmExe", "VmLib",
                                            "VmData", "VmLck",  "VmStk", "VmPTE", NULL};

/* Allocates nothing after reading, so the figures still hold at the exit. */
static void grow_and_send_memory(void)
{
    size_t size = (size_t)SELFTEST_TOUCHED_KIB << 10;
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(pages != MAP_FAILED);
    escape = memset(pages, 1, size);
    struct status status;
    read_status(&status);
    for (const char *const *field = status_fields; *field; field++) {
        /* Its only shared memory is the pool of the hooks, which heapstep leaves out. */
        bool has_pool = strcmp(*field, "VmRSS") == 0 || strcmp(*field, "VmHWM") == 0;
        send_figure(*field,
                    status_field(&status, *field) - (has_pool ? status_field(&status, "RssShmem") : 0));
    }
}

void selftest_workload_run(int cue_fd)
{
    keep_to_one_cpu();
    wait_for_probes(cue_fd);
    use_heap();
    nest_steps();
    use_scheduler();
    work_until_sampled(cue_fd);
    HEAPSTEP_STEP_BEGIN(SELFTEST_DEEP);
    selftest_descend(SELFTEST_DEPTH);
    HEAPSTEP_STEP_END();
    grow_and_send_memory();
    _exit(0);
}
