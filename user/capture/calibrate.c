#include "capture/calibrate.h"

#include <fcntl.h>

#include "base/clock.h"
#include "base/log.h"
#include "target/maps.h"

#define SUBJECT(name, instruction)                                                                           \
    void name(void);                                                                                         \
    __asm__(".pushsection .text\n.p2align 4\n.hidden " #name "\n.globl " #name "\n.type " #name              \
            ", %function\n" #name ":\n" instruction "\nret\n.size " #name ", .-" #name "\n.popsection")

SUBJECT(calibrate_emulated, "nop");
SUBJECT(calibrate_returning, "nop");
#if defined(__x86_64__)
SUBJECT(calibrate_stepped, "test %eax, %eax");
SUBJECT(calibrate_long_nop, ".byte 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0");
#else
SUBJECT(calibrate_stepped, "cmp x0, x0");
SUBJECT(calibrate_long_nop, "cmp x0, x0");
#endif

enum {
    ROUNDS = 8,
    CALLS = 24
};

/* The quickest round, since a slow one was interrupted. */
static uint32_t time_call(void (*subject)(void))
{
    uint64_t best = UINT32_MAX;
    for (int round = 0; round < ROUNDS; round++) {
        uint64_t start = clock_now_ns();
        for (int call = 0; call < CALLS; call++)
            subject();
        best = MIN(best, (clock_now_ns() - start) / CALLS);
    }
    return (uint32_t)best;
}

static void add_point(uprobe_points *points, const map_entries *maps, void (*subject)(void),
                      bool has_return_probe)
{
    uint64_t address = (uintptr_t)subject;
    vector_for_each(entry, maps)
        if (address >= entry->start && address < entry->end)
            vector_push(points, (struct uprobe_point){address - entry->start + entry->file_offset,
                                                      .has_return_probe = has_return_probe});
}

int calibrate_traps(struct uprobes *uprobes, struct trap_costs *costs)
{
    AUTO(maps_free) map_entries maps = {0};
    TRY(maps_read(getpid(), &maps));
    AUTO_CLOSE int self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    if (self < 0)
        return fail_errno("cannot read heapstep's own executable");
    /* On the kernels where a return probe could kill us, its cost is guessed instead. */
    bool can_return = !features_return_probes_break_seccomp();
    uprobe_points points = {0};
    add_point(&points, &maps, calibrate_emulated, false);
    add_point(&points, &maps, calibrate_stepped, false);
    add_point(&points, &maps, calibrate_long_nop, false);
    add_point(&points, &maps, calibrate_returning, can_return);
    points.items[points.count - 1].cookie = can_return ? CALIBRATION_RETURN_COOKIE : 0;
    link_list links = {0};
    int result = uprobes_attach(uprobes, self, getpid(), getpid(), &points, &links);
    vector_free(&points);
    if (result == -EACCES || result == -EPERM)
        return fail(result, "placing uprobes is not permitted; run heapstep with sudo, or see `heapstep "
                            "doctor` for the capabilities");
    if (result < 0)
        return fail(result, "cannot place a uprobe: %s", error_message());
    *costs = (struct trap_costs){time_call(calibrate_emulated), time_call(calibrate_stepped),
                                 time_call(calibrate_long_nop)};
    uint32_t both_ends = time_call(calibrate_returning);
    costs->return_probe =
        can_return && both_ends > costs->emulated ? both_ends - costs->emulated : costs->emulated;
    uprobes_detach(uprobes, &links, false);
    log_debug("a trap costs %u ns emulated, %u stepped, %u on a long nop, and %u more with a return probe",
              costs->emulated, costs->stepped, costs->long_nop, costs->return_probe);
    return 0;
}
