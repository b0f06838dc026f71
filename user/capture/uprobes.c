#include "capture/uprobes.h"

#include "base/clock.h"
#include "base/worker.h"
#include "capture/uprobe_syscalls.h"
#include "target/proc.h"

/* Closing waits for RCU grace periods, which threads can share. */
enum {
    CLOSING_THREADS = 48,
    MAX_BACKLOG = 2048
};
/* Classic probes close one at a time, and attaching waits behind them; but each one left makes hits dearer.
 */
enum {
    MAX_POSTPONED = 1024
};
#define QUIET_NS (2 * NS_PER_S)

/* The kernel's own errno, which the C library has no text for. */
enum {
    KERNEL_ENOTSUPP = 524
};

struct uprobes {
    struct programs *programs;
    struct worker *closer;
    link_list postponed;
    uint64_t last_attach;
};

struct close_job {
    struct job job;
    int fd;
};

static void run_close(struct job *job)
{
    close(CONTAINER_OF(job, struct close_job, job)->fd);
}

static void finish_close(struct job *job)
{
    free(CONTAINER_OF(job, struct close_job, job));
}

static void close_all(struct uprobes *uprobes, link_list *links)
{
    vector_for_each(fd, links) {
        struct close_job *job = NEW(struct close_job);
        *job = (struct close_job){{run_close, finish_close}, *fd};
        worker_submit(uprobes->closer, &job->job);
    }
    vector_free(links);
}

struct uprobes *uprobes_create(struct programs *programs)
{
    struct uprobes *uprobes = NEW(struct uprobes);
    uprobes->programs = programs;
    uprobes->closer = worker_create("closer", CLOSING_THREADS);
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
    worker_wait(uprobes->closer, MAX_BACKLOG);
    int result = attach(programs, request, points, links);
    if (result == -EMFILE) {
        close_all(uprobes, links);
        close_all(uprobes, &uprobes->postponed);
        worker_wait(uprobes->closer, 0);
        result = attach(programs, request, points, links);
    }
    uprobes->last_attach = clock_now_ns();
    if (result >= 0)
        return 0;
    close_all(uprobes, links);
    if (result == -KERNEL_ENOTSUPP)
        return fail(result, "the kernel cannot probe one of the instructions");
    return fail(result, "%s",
                result == -EMFILE ? "too many open files; raise `ulimit -n`" : strerror(-result));
}

void uprobes_detach(struct uprobes *uprobes, link_list *links, bool is_urgent)
{
    if (is_urgent || uprobes->programs->uprobes.style != UPROBES_CLASSIC) {
        close_all(uprobes, links);
        return;
    }
    vector_for_each(fd, links)
        vector_push(&uprobes->postponed, *fd);
    vector_free(links);
}

void uprobes_tidy(struct uprobes *uprobes)
{
    if (uprobes->postponed.count > MAX_POSTPONED || clock_now_ns() - uprobes->last_attach > QUIET_NS)
        close_all(uprobes, &uprobes->postponed);
    worker_collect(uprobes->closer);
}
