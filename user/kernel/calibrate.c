#include "kernel/calibrate.h"

#include <fcntl.h>
#include <time.h>

#include "base/clock.h"
#include "base/guard.h"
#include "base/log.h"
#include "base/memory.h"
#include "kernel/features.h"
#include "target/maps.h"

#define PROBED_FUNCTION(name, instruction)                                                                   \
    void name(void);                                                                                         \
    __asm__(".pushsection .text\n.p2align 4\n.hidden " #name "\n.globl " #name "\n.type " #name              \
            ", %function\n" #name ":\n" instruction "\nret\n.size " #name ", .-" #name "\n.popsection")

PROBED_FUNCTION(calibrate_emulated, "nop");
PROBED_FUNCTION(calibrate_returning, "nop");
#if defined(__x86_64__)
PROBED_FUNCTION(calibrate_stepped, "test %eax, %eax");
PROBED_FUNCTION(calibrate_long_nop, ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0");
#else
PROBED_FUNCTION(calibrate_stepped, "cmp x0, x0");
PROBED_FUNCTION(calibrate_long_nop, "cmp x0, x0");
#endif

enum {
    ROUNDS = 8,
    CALLS = 24,
    TURNS = 3
};

/* The quickest round, since a slow one was interrupted. */
static uint32_t time_call(void (*function)(void))
{
    uint64_t best = UINT32_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now_ns();
        for (int call = 0; call < CALLS; call++)
            function();
        best = MIN(best, (clock_now_ns() - start) / CALLS);
    }
    return (uint32_t)best;
}

/* A tenth of a microsecond or so in several parts of the C library, as a stand-in for the code of a program.
 */
static void ordinary_work(void)
{
    static unsigned turn;
    char text[64];
    struct tm date;
    time_t time = (time_t)(turn++ % CALLS) * 7654321;
    strftime(text, sizeof(text), "%j.%H%M", gmtime_r(&time, &date));
    free(xasprintf("%lu %s", strtoul(text, NULL, 10), text));
}

static void trap_then_work(void)
{
    calibrate_emulated();
    ordinary_work();
}

/*
 * Work that follows a trap takes longer than it does alone. This solves overhead_own_time() for the time that
 * it would lose if it were long. The three are timed in turns, so that a change of the clock rate hits all.
 */
static uint32_t time_refilling(void)
{
    double trap = UINT32_MAX, work = UINT32_MAX, both = UINT32_MAX;
    for (int turn = 0; turn < TURNS; turn++) {
        trap = MIN(trap, time_call(calibrate_emulated));
        work = MIN(work, time_call(ordinary_work));
        both = MIN(both, time_call(trap_then_work));
    }
    double slowed = MAX(both - trap, work);
    return (uint32_t)MIN(slowed * slowed / MAX(work, 1) - slowed, trap);
}

struct bench {
    struct uprobes *uprobes;
    map_entries maps;
    int self;
};

/* With `refilling`, it measures that too while the probe is there. */
static int measure(const struct bench *bench, void (*function)(void), bool has_return_probe, uint32_t *cost,
                   uint32_t *refilling)
{
    uint64_t address = (uintptr_t)function;
    struct uprobe_point point = {.cookie = has_return_probe ? CALIBRATION_RETURN_COOKIE : 0,
                                 .has_return_probe = has_return_probe};
    vector_for_each(entry, &bench->maps)
        if (address >= entry->start && address < entry->end)
            point.file_offset = address - entry->start + entry->file_offset;
    link_list links = {0};
    int result =
        uprobes_attach(bench->uprobes, bench->self, getpid(), getpid(), &(uprobe_points){&point, 1}, &links);
    if (result == -EACCES || result == -EPERM)
        return fail(result, "placing uprobes is not permitted; run heapstep with sudo, or see `heapstep "
                            "doctor` for the capabilities");
    if (result < 0)
        return fail(result, "cannot place a uprobe: %s", error_message());
    *cost = time_call(function);
    if (refilling)
        *refilling = time_refilling();
    uprobes_detach(bench->uprobes, &links, false);
    return 0;
}

int calibrate_traps(struct uprobes *uprobes, struct trap_costs *costs)
{
    AUTO(maps_free) map_entries maps = {0};
    TRY(maps_read(getpid(), &maps));
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (self < 0)
        return fail_errno("cannot read heapstep's own executable");
    const struct bench bench = {uprobes, maps, self};
    TRY(measure(&bench, calibrate_emulated, false, &costs->emulated, &costs->refilling));
    TRY(measure(&bench, calibrate_stepped, false, &costs->stepped, NULL));
    /* Where a return probe could kill us, its cost is guessed instead. */
    uint32_t both_ends = 0;
    if (!features_return_probes_break_seccomp())
        TRY(measure(&bench, calibrate_returning, true, &both_ends, NULL));
    costs->return_probe = both_ends > costs->emulated ? both_ends - costs->emulated : costs->emulated;
    /* The kernels that cannot speed it up refuse it. */
    if (measure(&bench, calibrate_long_nop, false, &costs->long_nop, NULL) < 0)
        costs->long_nop = UINT32_MAX;
    log_debug("a trap costs %u ns emulated, %u stepped, %u on a long nop, and %u more with a return probe; "
              "the code after it loses %u",
              costs->emulated, costs->stepped, costs->long_nop, costs->return_probe, costs->refilling);
    return 0;
}

bool calibrate_favours_long_nop(const struct trap_costs *costs)
{
    /* It is no slower than the short one unless it is stepped. A closer comparison would go by noise. */
    return costs->long_nop < (costs->emulated + costs->stepped) / 2;
}
