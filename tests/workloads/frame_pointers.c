// Built with frame pointers and without unwind tables. What a switch leads to can get no inferred rules
// either.
#include "case.h"

void *allocate_plainly(size_t size);
void *allocate_in_unusual_frame(size_t size);

static volatile int sink;

#define SWITCH(choice, call)                                                                                 \
    switch (choice) {                                                                                        \
    case 0:                                                                                                  \
        call;                                                                                                \
        sink ^= 1;                                                                                           \
        break;                                                                                               \
    case 1:                                                                                                  \
        sink++;                                                                                              \
        call;                                                                                                \
        sink *= 3;                                                                                           \
        break;                                                                                               \
    case 2:                                                                                                  \
        sink--;                                                                                              \
        call;                                                                                                \
        sink += 7;                                                                                           \
        break;                                                                                               \
    case 3:                                                                                                  \
        sink <<= 1;                                                                                          \
        call;                                                                                                \
        sink /= 3;                                                                                           \
        break;                                                                                               \
    case 4:                                                                                                  \
        sink |= 2;                                                                                           \
        call;                                                                                                \
        sink |= 64;                                                                                          \
        break;                                                                                               \
    case 5:                                                                                                  \
        sink = 5;                                                                                            \
        call;                                                                                                \
        sink %= 11;                                                                                          \
        break;                                                                                               \
    }

static SITE void with_frame(int choice, void *(*allocate)(size_t), size_t size)
{
    SWITCH(choice, keep(allocate(size)))
}

// It leaves its caller's frame pointer in place, so the chain looks sound and skips that caller.
static SITE __attribute__((optimize("omit-frame-pointer"))) void
without_frame(int choice, void *(*allocate)(size_t), size_t size)
{
    SWITCH(choice, keep(allocate(size)))
}

static SITE void true_caller(int choice, void *(*allocate)(size_t), size_t size)
{
    SWITCH(choice, (with_frame(choice, allocate, size), without_frame(choice, allocate, size + 1)))
}

int main(void)
{
    // Enough rounds for the hooks to learn the rules, and then to walk by themselves.
    for (int round = 0; round < 20; round++) {
        for (int choice = 0; choice < 6; choice++) {
            true_caller(choice, allocate_plainly, 7000);
            true_caller(choice, allocate_in_unusual_frame, 9000);
        }
        usleep(5000);
    }
    return 0;
}
