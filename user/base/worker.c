#include "base/worker.h"

#include <stdbool.h>

#include "base/thread.h"
#include "base/vector.h"

struct job_queue {
    struct job *first, *last;
};

struct worker {
    const char *name;
    size_t max_threads;
    VECTOR(pthread_t) threads;
    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t submitted, completed;
    struct job_queue waiting, done;
    size_t unfinished;
    bool is_ending;
};

static void push(struct job_queue *queue, struct job *job)
{
    job->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = job;
    queue->last = job;
}

static struct job *pop(struct job_queue *queue)
{
    struct job *job = queue->first;
    if (job)
        queue->first = job->next;
    return job;
}

static struct job *exchange(struct worker *worker, struct job *done)
{
    LOCKED(&worker->lock);
    if (done) {
        push(&worker->done, done);
        worker->unfinished--;
        pthread_cond_signal(&worker->completed);
    }
    while (!worker->waiting.first && !worker->is_ending)
        pthread_cond_wait(&worker->submitted, &worker->lock);
    return pop(&worker->waiting);
}

static void *work(void *worker)
{
    for (struct job *job = NULL; (job = exchange(worker, job));)
        job->run(job);
    return NULL;
}

struct worker *worker_create(const char *name, size_t max_threads)
{
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){.name = name,
                              .max_threads = max_threads,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .submitted = PTHREAD_COND_INITIALIZER,
                              .completed = PTHREAD_COND_INITIALIZER};
    return worker;
}

void worker_destroy(struct worker *worker)
{
    if (!worker)
        return;
    worker_wait(worker, 0);
    pthread_mutex_lock(&worker->lock);
    worker->is_ending = true;
    pthread_cond_broadcast(&worker->submitted);
    pthread_mutex_unlock(&worker->lock);
    vector_for_each(thread, &worker->threads)
        pthread_join(*thread, NULL);
    vector_free(&worker->threads);
    free(worker);
}

void worker_submit(struct worker *worker, struct job *job)
{
    LOCKED(&worker->lock);
    pthread_t thread;
    if (worker->threads.count < MIN(worker->unfinished + 1, worker->max_threads) &&
        thread_start(&thread, worker->name, work, worker) == 0)
        vector_push(&worker->threads, thread);
    if (!worker->threads.count) { /* slow is better than never */
        job->run(job);
        push(&worker->done, job);
        return;
    }
    push(&worker->waiting, job);
    worker->unfinished++;
    pthread_cond_signal(&worker->submitted);
}

static struct job *next_done(struct worker *worker)
{
    LOCKED(&worker->lock);
    return pop(&worker->done);
}

void worker_collect(struct worker *worker)
{
    for (struct job *job; (job = next_done(worker));)
        job->finish(job);
}

void worker_wait(struct worker *worker, size_t backlog)
{
    pthread_mutex_lock(&worker->lock);
    while (worker->unfinished > backlog)
        pthread_cond_wait(&worker->completed, &worker->lock);
    pthread_mutex_unlock(&worker->lock);
    worker_collect(worker);
}
