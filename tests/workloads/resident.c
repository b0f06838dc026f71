/*
 * Fills 32 MiB of mappings in the way that its argument names, perhaps gives some back, and then leaks 16 MiB
 * from malloc.
 */
#include "case.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum {
    MIB = 1 << 20,
    SIZE = 32 * MIB,
    LEAK = 16 * MIB,
    THREADS = 4,
    POPULATE_WRITE = 23 // MADV_POPULATE_WRITE, which older headers lack
};

static char static_data[LEAK];

static char *map_at(void *address, size_t size, int flags)
{
    flags |= MAP_ANONYMOUS | (flags & MAP_SHARED ? 0 : MAP_PRIVATE);
    char *memory = mmap(address, size, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static char *map(size_t size, int flags)
{
    char *memory = map_at(NULL, size, flags);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

SITE char *site_fill(char *memory, size_t size)
{
    for (size_t i = 0; i < size; i += 4096)
        ((volatile char *)memory)[i] = 1;
    return memory;
}

SITE void site_populate(int flags)
{
    keep(map(SIZE, flags));
}

SITE void site_leak(void)
{
    for (int i = 0; i < LEAK / 4096; i++)
        keep(memset(malloc(4096), 1, 4096));
}

static char *filled(int flags)
{
    return site_fill(map(SIZE, flags), SIZE);
}

static void advise(char *memory, size_t size, int advice)
{
    CHECK(madvise(memory, size, advice) == 0);
}

static char *huge_pages(void)
{
    char *memory = map_at(NULL, SIZE + 2 * MIB, 0);
    memory += -(size_t)memory % (2 * MIB);
    // Where the kernel has none to give, the pages are small, and the answers are the same.
    madvise(memory, SIZE, MADV_HUGEPAGE);
    return site_fill(memory, SIZE);
}

// Pages that are still on another CPU's list escape MADV_FREE and MADV_PAGEOUT.
static void stay_on_this_cpu(void)
{
    cpu_set_t cpus = {0};
    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0);
}

static void *use_stack(void *barrier)
{
    char frame[MIB];
    site_fill(frame, sizeof(frame));
    pthread_barrier_wait(barrier);
    pause();
    return NULL;
}

static void run_threads(void)
{
    static pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS + 1);
    for (int i = 0; i < THREADS; i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, use_stack, &barrier) == 0);
    pthread_barrier_wait(&barrier);
}

static void trim(void)
{
    static char *blocks[SIZE / 65536];
    for (size_t i = 0; i < SIZE / 65536; i++)
        blocks[i] = site_fill(malloc(65536), 65536);
    keep(malloc(65536)); // so that the heap cannot just shrink
    for (size_t i = 0; i < SIZE / 65536; i++)
        free(blocks[i]);
    malloc_trim(0);
    site_fill(static_data, sizeof(static_data));
}

static void read_file(void)
{
    int file = memfd_create("data", 0);
    for (int i = 0; i < SIZE / MIB; i++)
        CHECK(write(file, static_data, MIB) == MIB);
    volatile char *memory = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, file, 0);
    for (size_t i = 0; i < SIZE; i += 4096)
        (void)memory[i];
}

// These leave malloc nearly idle.
static int grow_a_little(const char *way)
{
    if (strcmp(way, "arena") == 0) {
        for (int i = 0; i < 64; i++)
            site_fill(map(65536, 0), 65536);
    } else if (strcmp(way, "ordinary") == 0) {
        run_threads();
        site_fill(static_data, 2 * MIB);
    } else if (strcmp(way, "scratch") == 0) {
        char *scratch = site_fill(map(4 * MIB, 0), 4 * MIB);
        usleep(250000);
        CHECK(munmap(scratch, 4 * MIB) == 0);
    } else {
        return 0;
    }
    keep(malloc(5));
    return 1;
}

static void grow(const char *way)
{
    char *memory;
    if (strcmp(way, "kept") == 0) {
        filled(0);
    } else if (strcmp(way, "released") == 0) {
        advise(filled(0), SIZE, MADV_DONTNEED);
    } else if (strcmp(way, "raw") == 0) {
        CHECK(syscall(SYS_madvise, filled(0), SIZE, MADV_DONTNEED) == 0);
    } else if (strcmp(way, "by_page") == 0) {
        memory = filled(0);
        for (size_t i = 0; i < SIZE; i += 4096)
            advise(memory + i, 4096, MADV_DONTNEED);
    } else if (strcmp(way, "part") == 0) {
        advise(site_fill(map(32 * SIZE, MAP_NORESERVE), SIZE), SIZE / 4 * 3, MADV_DONTNEED);
    } else if (strcmp(way, "again") == 0) {
        advise(memory = filled(0), SIZE, MADV_DONTNEED);
        advise(site_fill(memory, SIZE), SIZE, MADV_DONTNEED);
        site_fill(memory, SIZE / 4);
    } else if (strcmp(way, "lazy") == 0) {
        advise(filled(0), SIZE, MADV_FREE);
    } else if (strcmp(way, "paged_out") == 0) {
        stay_on_this_cpu();
        advise(memory = filled(0), SIZE, MADV_FREE);
        advise(memory, SIZE, MADV_PAGEOUT);
    } else if (strcmp(way, "reclaimed") == 0) {
        // As under memory pressure, the pages go without a call to madvise.
        stay_on_this_cpu();
        advise(memory = filled(0), SIZE, MADV_FREE);
        long self = syscall(SYS_pidfd_open, getpid(), 0);
        CHECK(syscall(SYS_process_madvise, self, (size_t[]){(size_t)memory, SIZE}, 1, MADV_PAGEOUT, 0) ==
              SIZE);
    } else if (strcmp(way, "shared") == 0) {
        filled(MAP_SHARED);
    } else if (strcmp(way, "removed") == 0) {
        advise(filled(MAP_SHARED), SIZE, MADV_REMOVE);
    } else if (strcmp(way, "replaced") == 0) {
        map_at(filled(0), SIZE, MAP_FIXED);
    } else if (strcmp(way, "replaced_by_file") == 0) {
        memory = filled(0);
        CHECK(mmap(memory, SIZE, PROT_READ, MAP_PRIVATE | MAP_FIXED, memfd_create("empty", 0), 0) == memory);
    } else if (strcmp(way, "moved") == 0) {
        memory = mremap(filled(0), SIZE, SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, map(SIZE, 0));
        advise(memory, SIZE / 4 * 3, MADV_DONTNEED);
    } else if (strcmp(way, "small") == 0) {
        for (int i = 0; i < SIZE / 65536; i++)
            site_fill(map(65536, 0), 65536);
    } else if (strcmp(way, "huge") == 0) {
        huge_pages();
    } else if (strcmp(way, "huge_part") == 0) {
        advise(huge_pages() + MIB, SIZE / 4 * 3, MADV_DONTNEED);
    } else if (strcmp(way, "populated") == 0) {
        site_populate(MAP_POPULATE);
    } else if (strcmp(way, "mapped_locked") == 0) {
        site_populate(MAP_LOCKED);
    } else if (strcmp(way, "locked") == 0) {
        CHECK(mlock(map(SIZE, 0), SIZE) == 0);
    } else if (strcmp(way, "advised") == 0) {
        advise(map(SIZE, 0), SIZE, POPULATE_WRITE);
    } else if (strcmp(way, "file") == 0) {
        read_file();
    } else {
        CHECK(strcmp(way, "trimmed") == 0);
        trim();
        return;
    }
    site_leak();
}

// If there are several arguments, each is run in a child of its own, whose pid it prints.
int main(int argc, char **argv)
{
    case_begin();
    for (int i = 1; i < argc && argc > 2; i++) {
        pid_t child = fork();
        if (child == 0)
            execl("/proc/self/exe", argv[0], argv[i], NULL);
        int status;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        dprintf(1, "%s %d\n", argv[i], child);
    }
    if (argc == 2 && !grow_a_little(argv[1]))
        grow(argv[1]);
    return case_end();
}
