#include "kernel/uprobes.h"

#include "base/clock.h"
#include "base/worker.h"
#include "kernel/bpf_clock.h"
#include "kernel/programs.h"
#include "kernel/uprobe_syscalls.h"
#include "target/proc.h"

/*
 * Closing a link takes its probes out at once, and then waits tens of milliseconds for RCU grace periods,
 * which threads can share. A link that waited for a thread would stay in place, and make every hit, attach
 * and close at its addresses slower; a run of forks would then slow down without end. So attaching waits
 * instead.
 */
enum {
    CLOSING_THREADS = 256
};
/* Classic probes close one at a time, and attaching waits behind them; but each one left makes hits slower.
 */
enum {
    MAX_POSTPONED = 1024,
    QUIET_CLOSES = 8,
    CLASSIC_CLOSING_THREADS = 48,
    MAX_CLASSIC_BACKLOG = 2048
};
#define QUIET_NS (2 * NS_PER_S)
/* An attach that takes this long is taken to be waiting for a parked thread. It is less than the lease. */
#define BLOCKED_AFTER_NS (500 * NS_PER_MS)

/* The kernel's own errno, which the C library has no text for. */
enum {
    KERNEL_ENOTSUPP = 524
};

struct uprobes {
    struct programs *programs;
    struct worker *closer;
    size_t max_backlog, closing_count;
    link_list postponed;
    uint64_t last_attach;
};

struct close_job {
    struct job job;
    struct uprobes *uprobes;
    int fd;
};

static void run_close(struct job *job)
{
    close(CONTAINER_OF(job, struct close_job, job)->fd);
}

static void finish_close(struct job *job)
{
    struct close_job *closed = CONTAINER_OF(job, struct close_job, job);
    closed->uprobes->closing_count--;
    free(closed);
}

static void close_later(struct uprobes *uprobes, int fd)
{
    struct close_job *job = NEW(struct close_job);
    *job = (struct close_job){{run_close, finish_close}, uprobes, fd};
    uprobes->closing_count++;
    worker_submit(uprobes->closer, &job->job);
}

static void close_all(struct uprobes *uprobes, link_list *links)
{
    vector_for_each(fd, links)
        close_later(uprobes, *fd);
    vector_free(links);
}

struct uprobes *uprobes_create(struct programs *programs)
{
    struct uprobes *uprobes = NEW(struct uprobes);
    uprobes->programs = programs;
    bool is_classic = uprobes_are_classic(uprobes);
    uprobes->closer = worker_create("closer", is_classic ? CLASSIC_CLOSING_THREADS : CLOSING_THREADS);
    uprobes->max_backlog = is_classic ? MAX_CLASSIC_BACKLOG : CLOSING_THREADS;
    return uprobes;
}

void uprobes_destroy(struct uprobes *uprobes)
{
    if (!uprobes)
        return;
    close_all(uprobes, &uprobes->postponed);
    worker_destroy(uprobes->closer);
    free(uprobes);
}

static int keep(link_list *links, int link)
{
    if (link >= 0)
        vector_push(links, link);
    return link;
}

enum selection {
    ALL_POINTS,
    WITH_RETURN_PROBE,
    WITHOUT_RETURN_PROBE
};

static int attach_some(struct uprobe_link_request request, const uprobe_points *points,
                       enum selection selection, link_list *links)
{
    AUTO_FREE uint64_t *offsets = xcalloc(3 * points->count, sizeof(*offsets));
    uint64_t *semaphores = offsets + points->count, *cookies = semaphores + points->count;
    vector_for_each(point, points) {
        if (selection != ALL_POINTS && point->has_return_probe != (selection == WITH_RETURN_PROBE))
            continue;
        offsets[request.count] = point->file_offset;
        semaphores[request.count] = point->semaphore_offset;
        cookies[request.count++] = point->cookie;
    }
    request.offsets = offsets;
    request.semaphores = semaphores;
    request.cookies = cookies;
    if (request.attach_type && request.count)
        return keep(links, uprobe_link_create(&request));
    for (size_t i = 0; i < request.count; i++)
        TRY(keep(links, uprobe_event_create(&request, i)));
    return 0;
}

static int attach(struct uprobe_programs programs, struct uprobe_link_request request,
                  const uprobe_points *points, link_list *links)
{
    bool is_session = programs.style == UPROBES_SESSION;
    unsigned plain_type = programs.style == UPROBES_CLASSIC ? 0 : ATTACH_UPROBE_MULTI;
    /*
     * A session link is only for the places where a return probe is safe. When another process hits one,
     * the kernel skips the program, and takes its silence as a wish for the return probe.
     */
    request.program = programs.on_return;
    request.attach_type = is_session ? ATTACH_UPROBE_SESSION : plain_type;
    request.is_return = !is_session;
    TRY(attach_some(request, points, WITH_RETURN_PROBE, links));
    request.program = programs.on_instruction;
    request.attach_type = plain_type;
    request.is_return = false;
    return attach_some(request, points, is_session ? WITHOUT_RETURN_PROBE : ALL_POINTS, links);
}

int uprobes_attach(struct uprobes *uprobes, int file_fd, pid_t pid, pid_t tid, const uprobe_points *points,
                   link_list *links)
{
    /* Only a perf event can be bound to a thread that is not the leader. */
    struct uprobe_programs programs = uprobes->programs->uprobes;
    if (tid != pid)
        TRY(programs_for_classic_uprobes(uprobes->programs, &programs));
    struct proc_path path = proc_fd_path(file_fd);
    struct uprobe_link_request request = {.path = path.text, .pid = tid};
    worker_wait(uprobes->closer, uprobes->max_backlog);
    /*
     * Before Linux 6.13, a parked thread keeps any probe from being placed on its instruction. It also holds
     * up a close, which in turn holds up every attach.
     */
    struct attach_in_progress *progress = &uprobes->programs->globals->attach;
    progress->unblocking_pid = uprobes->closing_count ? 0 : (uint32_t)pid;
    if (uprobes->programs->uprobes.style != UPROBES_SESSION)
        __atomic_store_n(&progress->parks_end_at, bpf_clock_now() + BLOCKED_AFTER_NS, __ATOMIC_SEQ_CST);
    int result = attach(programs, request, points, links);
    if (result == -EMFILE) {
        close_all(uprobes, links);
        close_all(uprobes, &uprobes->postponed);
        worker_wait(uprobes->closer, 0);
        result = attach(programs, request, points, links);
    }
    __atomic_store_n(&progress->parks_end_at, 0, __ATOMIC_SEQ_CST);
    uprobes->last_attach = clock_now_ns();
    if (result >= 0)
        return 0;
    close_all(uprobes, links);
    if (result == -KERNEL_ENOTSUPP)
        return fail(result, "the kernel cannot probe one of the instructions");
    return fail(result, "%s",
                result == -EMFILE ? "too many open files; raise `ulimit -n`" : strerror(-result));
}

static void postpone(struct uprobes *uprobes, link_list *links)
{
    vector_for_each(fd, links)
        vector_push(&uprobes->postponed, *fd);
    vector_free(links);
}

void uprobes_detach(struct uprobes *uprobes, link_list *links, bool is_urgent)
{
    if (is_urgent || !uprobes_are_classic(uprobes))
        close_all(uprobes, links);
    else
        postpone(uprobes, links);
}

void uprobes_detach_replaced(struct uprobes *uprobes, link_list *links, bool were_bound_to_leader)
{
    /* Probes that are bound to any thread but the leader are classic ones, on every kernel. */
    if (uprobes->programs->uprobes.style == UPROBES_SESSION && were_bound_to_leader)
        close_all(uprobes, links);
    else
        postpone(uprobes, links);
}

bool uprobes_are_classic(const struct uprobes *uprobes)
{
    return uprobes->programs->uprobes.style == UPROBES_CLASSIC;
}

bool uprobes_have_backlog(const struct uprobes *uprobes)
{
    return uprobes->closing_count > (uprobes_are_classic(uprobes) ? 0 : CLOSING_THREADS);
}

void uprobes_tidy(struct uprobes *uprobes, bool may_park)
{
    link_list *postponed = &uprobes->postponed;
    worker_collect(uprobes->closer);
    if (postponed->count > MAX_POSTPONED)
        close_all(uprobes, postponed);
    bool is_quiet = clock_now_ns() - uprobes->last_attach > QUIET_NS;
    size_t left_open = may_park ? MAX_POSTPONED / 4 : 0;
    /* A few at a time, so that closing can stop soon after there is something to attach again. */
    while (is_quiet && postponed->count > left_open && uprobes->closing_count < QUIET_CLOSES)
        close_later(uprobes, postponed->items[--postponed->count]);
}
