// Allocators that heapstep has to be told about. Each use_* function has known totals.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>

#define API extern "C" __attribute__((noipa))

static void *volatile sink;

struct arena {
    char *next, *end;
};

API void *arena_alloc(arena *from, size_t size)
{
    if (size > size_t(from->end - from->next))
        throw std::bad_alloc();
    from->next += size;
    return from->next - size;
}

API void arena_release(arena *, void *block)
{
    sink = block;
}

API int arena_alloc_array(arena *from, void **result, int count, int size)
{
    *result = arena_alloc(from, size_t(count) * size);
    return 0;
}

// Like zmalloc, these keep a header in front of the block.
API void *wrapped_malloc(size_t size)
{
    return static_cast<char *>(malloc(size + 16)) + 16;
}

API void *wrapped_realloc(void *block, size_t size)
{
    return static_cast<char *>(realloc(static_cast<char *>(block) - 16, size + 16)) + 16;
}

API void wrapped_free(void *block)
{
    free(static_cast<char *>(block) - 16);
}

API void use_arena(arena *from)
{
    for (int i = 0; i < 100; i++) {
        void *block = arena_alloc(from, 64);
        if (i % 4 == 0)
            arena_release(from, block);
    }
    sink = nullptr;
}

API void use_arrays(arena *from)
{
    void *block;
    for (int i = 0; i < 10; i++)
        arena_alloc_array(from, &block, 5, 24);
    sink = block;
}

API void use_too_much(arena *from)
{
    try {
        sink = arena_alloc(from, 1 << 30);
    } catch (const std::bad_alloc &) {
        puts("caught");
    }
    sink = arena_alloc(from, 8);
}

API void use_wrappers()
{
    for (int i = 0; i < 10; i++) {
        sink = wrapped_realloc(wrapped_malloc(100), 300);
        if (i < 7)
            wrapped_free(sink);
    }
    sink = nullptr;
}

API void use_malloc()
{
    sink = malloc(777);
}

int main()
{
    static char memory[1 << 20];
    arena pool = {memory, memory + sizeof(memory)};
    use_arena(&pool);
    use_arrays(&pool);
    use_too_much(&pool);
    use_wrappers();
    use_malloc();
}
