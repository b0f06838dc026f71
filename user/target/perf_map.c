#include "target/perf_map.h"

#include "base/guard.h"
#include "base/table.h"
#include "target/maps.h"
#include "target/proc.h"

/* The target writes the file, so there are limits on what is kept of it. */
enum {
    MAX_ENTRIES = 1 << 20,
    MAX_LINE = 1024,
    BUCKET_BITS = 16,
    MAX_CODE_SIZE = 1 << 24
};

typedef VECTOR(uint32_t) bucket;

struct perf_map {
    FILE *file;
    VECTOR(struct perf_map_entry) entries;
    struct table buckets; /* by address >> BUCKET_BITS: the entries that touch it, oldest first */
    size_t lines, bucket_items;
};

struct perf_map *perf_map_open(pid_t tid)
{
    struct proc_status status;
    AUTO_CLOSE int root_fd = maps_open_root(tid);
    if (root_fd < 0 || proc_read_status(tid, &status) < 0)
        return NULL;
    AUTO_FREE char *path = xasprintf("/tmp/perf-%d.map", status.innermost_pid);
    int fd = maps_open_in_root(root_fd, path);
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        return NULL;
    struct perf_map *map = NEW(struct perf_map);
    *map = (struct perf_map){.file = file, .buckets = TABLE_OF(bucket)};
    return map;
}

void perf_map_close(struct perf_map *map)
{
    if (!map)
        return;
    fclose(map->file);
    vector_for_each(entry, &map->entries)
        free(entry->name);
    vector_free(&map->entries);
    table_for_each(bucket, indexes, &map->buckets)
        vector_free(indexes);
    table_free(&map->buckets);
    free(map);
}

static void add_line(struct perf_map *map, char *line)
{
    uint64_t start = strtoull(line, &line, 16), size = strtoull(line, &line, 16);
    if (!size || size > MAX_CODE_SIZE || *line != ' ')
        return;
    line++;
    for (uint64_t key = start >> BUCKET_BITS; key <= (start + size - 1) >> BUCKET_BITS; key++) {
        bucket *indexes = table_insert(&map->buckets, key, NULL);
        vector_push(indexes, (uint32_t)map->entries.count);
        map->bucket_items++;
    }
    vector_push(&map->entries,
                (struct perf_map_entry){start, start + size, xstrndup(line, strcspn(line, "\r\n"))});
}

void perf_map_update(struct perf_map *map)
{
    clearerr(map->file);
    for (char line[MAX_LINE];
         MAX(map->lines, map->bucket_items) < MAX_ENTRIES && fgets(line, sizeof(line), map->file);) {
        if (feof(map->file) && !strchr(line, '\n')) { /* half written */
            fseek(map->file, -(long)strlen(line), SEEK_CUR);
            return;
        }
        map->lines++;
        add_line(map, line);
    }
}

const struct perf_map_entry *perf_map_find_entry(const struct perf_map *map, uint64_t address)
{
    const bucket *indexes = table_find(&map->buckets, address >> BUCKET_BITS);
    for (size_t i = indexes ? indexes->count : 0; i-- > 0;) {
        const struct perf_map_entry *entry = &map->entries.items[indexes->items[i]];
        if (address >= entry->start && address < entry->end)
            return entry;
    }
    return NULL;
}

const char *perf_map_find(const struct perf_map *map, uint64_t address)
{
    const struct perf_map_entry *entry = perf_map_find_entry(map, address);
    return entry ? entry->name : NULL;
}
