// The sized and aligned entry points that only one allocator has. Each site keeps 4 blocks of its 10.
#include "family.h"

#if defined(JEMALLOC)
#include <jemalloc/jemalloc.h>
#define ALLOCATE(size) mallocx(size, MALLOCX_ZERO)
#define ALLOCATE_ALIGNED(size) mallocx(size, MALLOCX_ALIGN(128))
#define RESIZE(block, size) rallocx(block, size, 0)
#define FREE_SIZED(block, size) sdallocx(block, size, 0)
#define FREE_ALIGNED(block) dallocx(block, MALLOCX_ALIGN(128))
#elif defined(MIMALLOC)
#include <mimalloc.h>
#define ALLOCATE(size) mi_zalloc(size)
#define ALLOCATE_ALIGNED(size) mi_malloc_aligned(size, 128)
#define RESIZE(block, size) mi_reallocn(block, size / 2, 2)
#define FREE_SIZED(block, size) mi_free_size(block, size)
#define FREE_ALIGNED(block) mi_free_aligned(block, 128)
#else
#include <gperftools/tcmalloc.h>
#define ALLOCATE(size) tc_malloc_skip_new_handler(size)
#define ALLOCATE_ALIGNED(size) tc_memalign(128, size)
#define RESIZE(block, size) tc_realloc(block, size)
#define FREE_SIZED(block, size) tc_free_sized(block, size)
#define FREE_ALIGNED(block) tc_cfree(block)
#endif

SITE void *site_sized(void)
{
    return keep(ALLOCATE(100));
}
SITE void *site_aligned(void)
{
    return keep(ALLOCATE_ALIGNED(200));
}
SITE void *site_seed(void)
{
    return keep(ALLOCATE(10));
}
SITE void *site_resized(void *block)
{
    return keep(RESIZE(block, 3000));
}

int main(void)
{
    void *sized[10], *aligned[10], *resized[10];
    for (int i = 0; i < 10; i++) {
        sized[i] = site_sized();
        aligned[i] = site_aligned();
        resized[i] = site_resized(site_seed());
    }
    for (int i = 0; i < 6; i++) {
        FREE_SIZED(sized[i], 100);
        FREE_ALIGNED(aligned[i]);
        FREE_SIZED(resized[i], 3000);
    }
    return 0;
}
