/*
 * The pipeline that `make demo` traces: it indexes the words of the files under a folder.
 * One thread reads files into a short queue; two split them into words and add those to a shared index.
 */
#include <ctype.h>
#include <err.h>
#include <ftw.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heapstep.h"

enum {
    MAX_FILES = 2000,
    QUEUE_LENGTH = 4,
    WORKERS = 2,
    BUCKETS = 1 << 16,
    SHOWN = 3
};

struct word {
    struct word *next;
    size_t count;
    char text[];
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    char *texts[QUEUE_LENGTH]; /* NULL tells a worker to stop */
    size_t put, taken;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static struct {
    pthread_mutex_t lock;
    struct word *buckets[BUCKETS];
    size_t words, files;
} dictionary = {.lock = PTHREAD_MUTEX_INITIALIZER};

static inline void *checked(void *block)
{
    if (!block)
        err(1, "allocating");
    return block;
}

static void queue_put(char *text)
{
    HEAPSTEP_STEP_BEGIN("enqueue");
    pthread_mutex_lock(&queue.lock);
    while (queue.put - queue.taken == QUEUE_LENGTH)
        pthread_cond_wait(&queue.changed, &queue.lock);
    queue.texts[queue.put++ % QUEUE_LENGTH] = text;
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    HEAPSTEP_STEP_END();
}

static char *queue_take(void)
{
    pthread_mutex_lock(&queue.lock);
    while (queue.put == queue.taken)
        pthread_cond_wait(&queue.changed, &queue.lock);
    char *text = queue.texts[queue.taken++ % QUEUE_LENGTH];
    pthread_cond_broadcast(&queue.changed);
    pthread_mutex_unlock(&queue.lock);
    return text;
}

static int read_file(const char *path, const struct stat *status, int type)
{
    FILE *file = type == FTW_F && S_ISREG(status->st_mode) ? fopen(path, "r") : NULL;
    if (!file)
        return 0;
    HEAPSTEP_STEP_BEGIN_ID("read", path);
    char *text = checked(malloc(status->st_size + 1));
    text[fread(text, 1, status->st_size, file)] = '\0';
    fclose(file);
    HEAPSTEP_STEP_END();

    queue_put(text);
    return ++dictionary.files == MAX_FILES;
}

/* Cuts the text into words, and lists them in an arena sized for the file's class. NULL ends the list. */
static char **split_words(char *text)
{
    size_t length = strlen(text), limit = 16 << 10, count = 0;
    while (limit < length)
        limit *= 8;
    size_t arena_bytes = (limit / 2 + 1) * sizeof(char *);
    char bucket[32];
    snprintf(bucket, sizeof bucket, "%zu KiB", limit >> 10);

    HEAPSTEP_STEP_BEGIN("split");
    HEAPSTEP_PLAN("split", bucket, arena_bytes);
    char **words = checked(malloc(arena_bytes));
    for (size_t i = 0; i < length; i++) {
        if (!isalpha((unsigned char)text[i]))
            text[i] = '\0';
        else if (i == 0 || !text[i - 1])
            words[count++] = text + i;
    }
    words[count] = NULL;
    HEAPSTEP_STEP_END();
    return words;
}

static struct word *find_or_add_word(const char *text)
{
    size_t hash = 0;
    for (const char *letter = text; *letter; letter++)
        hash = hash * 31 + *letter;
    struct word **link = &dictionary.buckets[hash % BUCKETS];
    while (*link && strcmp((*link)->text, text) != 0)
        link = &(*link)->next;
    if (!*link) {
        *link = checked(calloc(1, sizeof **link + strlen(text) + 1));
        strcpy((*link)->text, text);
        dictionary.words++;
    }
    return *link;
}

static void index_words(char **words)
{
    HEAPSTEP_STEP_BEGIN("index");
    pthread_mutex_lock(&dictionary.lock);
    for (; *words; words++)
        find_or_add_word(*words)->count++;
    pthread_mutex_unlock(&dictionary.lock);
    HEAPSTEP_STEP_END();
}

static void *work(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (char *text; (text = queue_take());) {
        char **words = split_words(text);
        index_words(words);
        free(words);
        free(text);
    }
    return unused;
}

static int by_count(const void *left, const void *right)
{
    const struct word *a = *(struct word *const *)left, *b = *(struct word *const *)right;
    return a->count == b->count ? strcmp(a->text, b->text) : a->count < b->count ? 1 : -1;
}

static void print_ranking(void)
{
    HEAPSTEP_STEP_BEGIN("rank");
    struct word **ranking = checked(calloc(dictionary.words + 1, sizeof *ranking));
    size_t count = 0;
    for (size_t i = 0; i < BUCKETS; i++)
        for (struct word *word = dictionary.buckets[i]; word; word = word->next)
            ranking[count++] = word;
    qsort(ranking, count, sizeof *ranking, by_count);
    HEAPSTEP_STEP_END();

    printf("%zu files, %zu distinct words; the commonest:", dictionary.files, count);
    for (size_t i = 0; i < count && i < SHOWN; i++)
        printf(" %s", ranking[i]->text);
    putchar('\n');
    free(ranking);
}

int main(int argc, char **argv)
{
    pthread_t workers[WORKERS];

    if (argc != 2)
        errx(2, "usage: indexer FOLDER");
    for (int i = 0; i < WORKERS; i++)
        if (pthread_create(&workers[i], NULL, work, NULL) != 0)
            errx(1, "cannot start a thread");
    if (ftw(argv[1], read_file, 16) < 0)
        err(1, "%s", argv[1]);
    for (int i = 0; i < WORKERS; i++)
        queue_put(NULL);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    print_ranking();
    return 0;
}
