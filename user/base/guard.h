/* Scope guards. A function uses these or goto, never both. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(cleanup_function) __attribute__((cleanup(cleanup_function)))

/* After DEFINE_GUARD(struct x *, x_destroy), GUARD(x_destroy) marks a variable that owns an x. */
#define DEFINE_GUARD(type, destroy)                                                                          \
    static inline void destroy##_guard(__typeof__(type) *owner)                                              \
    {                                                                                                        \
        if (*owner)                                                                                          \
            destroy(*owner);                                                                                 \
    }
#define GUARD(destroy) AUTO(destroy##_guard)

static inline void free_guard(void *owner)
{
    free(*(void **)owner);
}

static inline void close_guard(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

DEFINE_GUARD(FILE *, fclose)
DEFINE_GUARD(DIR *, closedir)

#define AUTO_FREE GUARD(free)
#define AUTO_CLOSE GUARD(close)

/* Moves a guarded pointer or descriptor out of its scope. */
#define TAKE(pointer)                                                                                        \
    ({                                                                                                       \
        __auto_type taken_ = (pointer);                                                                      \
        (pointer) = NULL;                                                                                    \
        taken_;                                                                                              \
    })
#define TAKE_FD(fd)                                                                                          \
    ({                                                                                                       \
        int taken_ = (fd);                                                                                   \
        (fd) = -1;                                                                                           \
        taken_;                                                                                              \
    })
