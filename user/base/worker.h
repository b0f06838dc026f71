/* Runs slow jobs on other threads, and hands them back to the thread that submitted them. */
#pragma once

#include <stddef.h>

/* Embed it. */
struct job {
    void (*run)(struct job *job);    /* on a worker thread */
    void (*finish)(struct job *job); /* in worker_collect(); it frees the job */
    struct job *next;
};

struct worker;

/* Threads start as they are needed. With one, jobs run in the order submitted. */
struct worker *worker_create(const char *name, size_t max_threads);
/* Runs and finishes what is left. */
void worker_destroy(struct worker *worker);

void worker_submit(struct worker *worker, struct job *job);
void worker_collect(struct worker *worker);
/* Waits until at most `backlog` jobs are unfinished, then collects. */
void worker_wait(struct worker *worker, size_t backlog);
