#pragma once

#include <pthread.h>

/* Starts a thread that takes no signals. */
int thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *context);

static inline void mutex_unlock_guard(pthread_mutex_t **mutex)
{
    pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the scope. */
#define LOCKED(mutex)                                                                                        \
    __attribute__((cleanup(mutex_unlock_guard), unused)) pthread_mutex_t *locked_ =                          \
        (pthread_mutex_lock(mutex), (mutex))
