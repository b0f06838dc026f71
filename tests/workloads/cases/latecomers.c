// After a tracer has attached, the work moves to a new thread, a child or a new image, as the argument says.
#include "family.h"

static char **arguments;

MALLOC_SITE(site_beacon, 1)
MALLOC_SITE(site_late, 90)
MALLOC_SITE(site_at_once, 91)

static void *work_at_once(void *unused)
{
    REPEAT(100) site_at_once();
    return unused;
}

static void *work_when_probed(void *unused)
{
    beacon_until_line(site_beacon);
    REPEAT(100) site_late();
    exit(case_end());
    return unused;
}

static void *outlive(void *leader)
{
    CHECK(pthread_join((pthread_t)leader, NULL) == 0);
    return work_when_probed(NULL);
}

static void *exec_worker(void *unused)
{
    execl("/proc/self/exe", arguments[0], "worker", NULL);
    _exit(98);
    return unused;
}

int main(int argc, char **argv)
{
    const char *way = argv[1];
    arguments = argv;
    if (!strcmp(way, "worker"))
        work_when_probed(NULL);
    case_begin();
    if (!strcmp(way, "threads")) {
        REPEAT(4) pthread_join(start_thread(work_at_once, NULL), NULL);
        return case_end();
    }
    if (!strcmp(way, "leader_exit")) {
        start_thread(outlive, (void *)pthread_self());
        pthread_exit(NULL);
    }
    if (!strcmp(way, "exec"))
        exec_worker(NULL);
    if (!strcmp(way, "thread_exec"))
        pthread_join(start_thread(exec_worker, NULL), NULL);
    pid_t child = fork();
    if (!child) {
        work_at_once(NULL);
        (strcmp(way, "fork") ? exec_worker : work_when_probed)(NULL);
    }
    await_child(child);
    return 0;
}
