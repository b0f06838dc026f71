#include "track/task_table.h"

enum {
    /* Events trail an exit by microseconds, in which far fewer tasks than this can exit. */
    EXITS_KEPT = 1024
};

/* The entries of the tasks that exited last, as a ring. */
struct recent_exits {
    void *entries[EXITS_KEPT];
    size_t next;
};

struct task_table {
    struct table process_by_pid, thread_by_tid;
    struct recent_exits exited_processes, exited_threads;
    uint64_t process_count, thread_count; /* ever added */
};

static void release_process(struct process_entry *process)
{
    if (--process->references)
        return;
    for (size_t domain = 0; domain < MAX_DOMAINS; domain++)
        heap_layer_destroy(process->heaps[domain], NULL);
    vector_free(&process->threads);
    free(process);
}

void thread_entry_retain(struct thread_entry *thread)
{
    thread->references++;
}

void thread_entry_release(struct thread_entry *thread)
{
    if (--thread->references)
        return;
    release_process(thread->process);
    table_free(&thread->origins);
    free(thread);
}

struct task_table *task_table_create(void)
{
    struct task_table *table = NEW(struct task_table);
    table->process_by_pid = table->thread_by_tid = TABLE_OF(void *);
    return table;
}

void task_table_destroy(struct task_table *table)
{
    if (!table)
        return;
    /* The rings hold the references of those that have exited, whether or not their ids were taken since. */
    table_for_each(struct thread_entry *, thread, &table->thread_by_tid)
        if (!(*thread)->view.has_exited)
            thread_entry_release(*thread);
    table_for_each(struct process_entry *, process, &table->process_by_pid)
        if (!(*process)->view.has_exited)
            release_process(*process);
    for (size_t i = 0; i < EXITS_KEPT; i++) {
        if (table->exited_threads.entries[i])
            thread_entry_release(table->exited_threads.entries[i]);
        if (table->exited_processes.entries[i])
            release_process(table->exited_processes.entries[i]);
    }
    table_free(&table->thread_by_tid);
    table_free(&table->process_by_pid);
    free(table);
}

struct process_entry *task_table_add_process(struct task_table *table, uint32_t pid)
{
    struct process_entry *process = NEW(struct process_entry);
    process->view = (struct tracked_process){.number = table->process_count++, .pid = pid};
    process->references = 1;
    table_set_pointer(&table->process_by_pid, pid, process);
    return process;
}

struct thread_entry *task_table_add_thread(struct task_table *table, struct process_entry *process,
                                           uint32_t tid)
{
    struct thread_entry *thread = NEW(struct thread_entry);
    thread->view = (struct tracked_thread){
        .number = table->thread_count++, .process = &process->view, .pid = process->view.pid, .tid = tid};
    thread->process = process;
    thread->place = (uint32_t)process->threads.count;
    thread->references = 1;
    thread->own_context.thread = thread;
    thread->context = &thread->own_context;
    thread->origins = TABLE_OF(uint32_t);
    process->references++;
    vector_push(&process->threads, thread);
    table_set_pointer(&table->thread_by_tid, tid, thread);
    return thread;
}

struct process_entry *task_table_find_process(const struct task_table *table, uint32_t pid)
{
    return table_find_pointer(&table->process_by_pid, pid);
}

struct thread_entry *task_table_find_thread(const struct task_table *table, uint32_t tid)
{
    return table_find_pointer(&table->thread_by_tid, tid);
}

/* Returns the entry that it pushed out, or NULL. */
static void *push_exit(struct recent_exits *exits, void *entry)
{
    void *oldest = exits->entries[exits->next];
    exits->entries[exits->next] = entry;
    exits->next = (exits->next + 1) % EXITS_KEPT;
    return oldest;
}

static void free_id(struct table *by_id, uint32_t id, const void *entry)
{
    if (table_find_pointer(by_id, id) == entry)
        table_remove(by_id, id);
}

void task_table_retire_process(struct task_table *table, struct process_entry *process)
{
    process->view.has_exited = true;
    vector_free(&process->threads);
    struct process_entry *oldest = push_exit(&table->exited_processes, process);
    if (!oldest)
        return;
    free_id(&table->process_by_pid, oldest->view.pid, oldest);
    release_process(oldest);
}

void task_table_retire_thread(struct task_table *table, struct thread_entry *thread)
{
    thread->view.has_exited = true;
    __auto_type siblings = &thread->process->threads;
    struct thread_entry *last = siblings->items[--siblings->count];
    last->place = thread->place;
    siblings->items[last->place] = last;

    struct thread_entry *oldest = push_exit(&table->exited_threads, thread);
    if (!oldest)
        return;
    free_id(&table->thread_by_tid, oldest->view.tid, oldest);
    thread_entry_release(oldest);
}

static int by_number(const void *left, const void *right)
{
    return COMPARE((*(struct thread_entry *const *)left)->view.number,
                   (*(struct thread_entry *const *)right)->view.number);
}

thread_entry_list task_table_running_threads(const struct task_table *table)
{
    thread_entry_list threads = {0};
    table_for_each(struct thread_entry *, thread, &table->thread_by_tid)
        if (!(*thread)->view.has_exited)
            vector_push(&threads, *thread);
    vector_sort(&threads, by_number);
    return threads;
}
