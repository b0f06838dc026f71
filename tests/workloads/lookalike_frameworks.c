/*
 * Has the symbols by which three frameworks are recognised, with little behind them.
 *
 * Its TensorFlow kernels have their names at an offset that no real build has. With WRONG_LAYOUT, the
 * function from which heapstep learns that offset reads other fields. Its PyTorch allocator is as plain as
 * the real one.
 */
#include <sys/mman.h>

#include "case.h"

struct view {
    size_t length;
    const char *text;
};

struct kernel {
    struct view others[3], name, type;
};

#ifdef WRONG_LAYOUT
#define FIRST_VIEW others[1]
#else
#define FIRST_VIEW name
#endif

SITE size_t describe(void *result, const struct kernel *kernel) __asm__(
    "_ZNK10tensorflow8OpKernel11TraceStringB5cxx11ERKNS_15OpKernelContextEb");
size_t describe(void *result, const struct kernel *kernel)
{
    return kernel->FIRST_VIEW.length + kernel->type.length;
}

SITE void compute(void *device, const struct kernel *kernel) __asm__(
    "_ZN10tensorflow16ThreadPoolDevice7ComputeEPNS_8OpKernelEPNS_15OpKernelContextE");
SITE void *alloc_cpu(size_t size) __asm__("_ZN3c109alloc_cpuEm");
SITE void free_cpu(void *block) __asm__("_ZN3c108free_cpuEPv");

void compute(void *device, const struct kernel *kernel)
{
    free_cpu(keep(alloc_cpu(1000)));
    keep(alloc_cpu(300));
}

void *alloc_cpu(size_t size)
{
    void *block = NULL;
    CHECK(posix_memalign(&block, 64, size) == 0);
    return block;
}

void free_cpu(void *block)
{
    free(block);
}

SITE void OrtGetApiBase(void)
{
}

#define VIEW(text)                                                                                           \
    {                                                                                                        \
        sizeof(text) - 1, text                                                                               \
    }

int main(void)
{
    struct kernel kernel = {{{7, "not"}, {7, "these"}, {7, "texts"}}, VIEW("layer/first"), VIEW("MatMul")};
    struct kernel argument = kernel;
    argument.type = (struct view)VIEW("_Arg");
    /* As a framework's libraries do, this fills all that a jump can reach below the C library. */
    CHECK(mmap(NULL, 3UL << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED);
    /* And this takes the one place at which a jump made of free_cpu's own bytes would land. */
    int distance;
    memcpy(&distance, (char *)keep(free_cpu) + 1, sizeof(distance));
    size_t landing = ((size_t)free_cpu + 5 + (size_t)distance) & ~4095UL;
    keep(mmap((void *)(landing - 4096), 3 * 4096, PROT_NONE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    case_begin();
    for (int i = 0; i < 100; i++) {
        compute(NULL, &argument);
        compute(NULL, &kernel);
        free(keep(reallocarray(NULL, 5, hide(10))));
    }
    return case_end();
}
