// A memory limiter: the program's own malloc refuses a large block with an exception. A macro chooses how.
#include <cstddef>
#include <new>

// The C library's headers would promise that malloc does not throw.
extern "C" {
void *__libc_malloc(size_t) noexcept;
void __libc_free(void *);
char *getenv(const char *);
long read(int, void *, size_t), write(int, const void *, size_t);
}

__attribute__((noipa)) static void refuse()
{
    throw std::bad_alloc();
}

static void (*volatile handler)() = refuse;

__attribute__((noipa)) static void enforce(size_t size)
{
    if (size > 1000000)
        refuse();
}

#ifndef PROMISE
#define PROMISE
#endif

extern "C" __attribute__((noipa)) void *malloc(size_t size) PROMISE
{
#ifdef RETURNS_NULL_TOO
    if (size == 3000000)
        return nullptr;
#endif
#if defined(BY_HANDLER)
    if (size > 1000000)
        handler();
#elif defined(BY_HELPER)
    enforce(size);
#else
    if (size > 1000000)
        throw std::bad_alloc();
#endif
    void *block = __libc_malloc(size);
#ifdef RETURNS_ITSELF
    __asm__ volatile("" : "+r"(block));
#endif
    return block;
}

extern "C" void free(void *block)
{
    __libc_free(block);
}

static void wait_if_live(const char *line, size_t length)
{
    char letter;
    if (getenv("CASE_WAIT") && write(1, line, length) > 0)
        (void)!read(0, &letter, 1);
}

static void *(*volatile allocate)(size_t) = malloc;

extern "C" __attribute__((noipa)) void site_granted()
{
    allocate(100);
    __asm__ volatile("");
}

int main(int argc, char **)
{
    wait_if_live("ready\n", 6);
    if (argc > 1) { // it asks for nothing that is refused
        site_granted();
        return 0;
    }
    int caught = 0;
    for (int i = 0; i < 10; i++) {
        try {
            allocate(2000000);
        } catch (std::bad_alloc &) {
            caught++;
        }
        site_granted();
    }
    wait_if_live("done\n", 5);
    (void)handler, (void)enforce;
    return caught == 10 ? 0 : 1;
}
