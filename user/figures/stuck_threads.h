/*
 * The threads that had been blocked for long when tracing ended. Most are workers with nothing to do. What
 * sets a deadlock apart is that its threads wait for a lock, which is meant to be held only for a moment.
 */
#pragma once

#include "summary/results.h"

struct stuck_thread {
    const struct thread *thread; /* see its `last_wait` */
    bool is_on_lock;             /* and not as a pool's idle workers may be, behind one that waits for work */
};

typedef VECTOR(struct stuck_thread) stuck_thread_list;

/* Those whose last wait took a second, or half of the time selected. The caller frees the list. */
stuck_thread_list stuck_threads_find(const struct results *results);
