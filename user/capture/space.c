#include "capture/space.h"

#include "base/clock.h"
#include "base/log.h"
#include "target/perf_map.h"
#include "target/proc.h"

/* Records wait at most a few milliseconds, so only the latest images are asked about. */
enum {
    MAX_SNAPSHOTS = 16
};
/* Linkers align a file's segments to at most a huge page. */
enum {
    LARGEST_SEGMENT_GAP = 2 << 20
};
#define LAYOUT_GRACE_NS (200 * NS_PER_MS)

static void snapshot_free(struct snapshot *snapshot)
{
    vector_for_each(mapping, &snapshot->mappings)
        file_release(mapping->file);
    vector_free(&snapshot->mappings);
}

static const struct mapping *snapshot_find(const struct snapshot *snapshot, uint64_t address)
{
    size_t low = 0, high = snapshot ? snapshot->mappings.count : 0;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct mapping *mapping = &snapshot->mappings.items[middle];
        if (address < mapping->start)
            high = middle;
        else if (address >= mapping->end)
            low = middle + 1;
        else
            return mapping;
    }
    return NULL;
}

const struct snapshot *space_latest(const struct process *process)
{
    return process->snapshots.count ? vector_last(&process->snapshots) : NULL;
}

void space_list_files(const struct process *process, file_list *files)
{
    files->count = 0;
    const struct snapshot *snapshot = space_latest(process);
    for (size_t i = 0; snapshot && i < snapshot->mappings.count; i++) {
        struct file *file = snapshot->mappings.items[i].file;
        if (file && !file_list_has(files, file))
            vector_push(files, file);
    }
}

const struct mapping *space_find(const struct process *process, uint32_t image, uint64_t address)
{
    const struct mapping *before = NULL;
    vector_for_each(snapshot, &process->snapshots) {
        const struct mapping *mapping = snapshot_find(snapshot, address);
        if (snapshot->image < image)
            before = mapping;
        else if (snapshot->image == image && mapping)
            return mapping;
        else if (snapshot->image > image) /* that image came and went unseen: trust what outlived it */
            return before && mapping && before->file == mapping->file && before->bias == mapping->bias
                       ? mapping
                       : NULL;
    }
    return NULL;
}

static void retire_layout(struct capture *capture, struct process *process)
{
    if (process->layout.count)
        vector_push(&capture->retired_layouts, (struct retired_layout){process->layout, clock_now_ns()});
    process->layout = (struct range){0};
}

void space_tidy(struct capture *capture, uint64_t now)
{
    while (capture->retired_layouts.count && now > capture->retired_layouts.items[0].time + LAYOUT_GRACE_NS) {
        ranges_give_back(&capture->layouts, &capture->retired_layouts.items[0].range);
        vector_remove(&capture->retired_layouts, 0);
    }
}

static struct code_mapping code_mapping_of(const struct process *process, const struct mapping *mapping)
{
    struct code_mapping code = {mapping->start, mapping->end, .row_count_and_kind = MAPPING_OPAQUE};
    const struct file *file = mapping->file;
    if (file) {
        code.base = mapping->bias + file->rows_base;
        code.first_row = file->rows.first;
        code.row_count_and_kind = file->rows.count << 2 | file->unwinding;
    } else if (mapping->kind == CODE_GENERATED && process->perf_map) {
        /* A JIT that writes a map for perf keeps frame pointers for it too. */
        code.row_count_and_kind = MAPPING_FRAME_POINTER;
    }
    return code;
}

void space_publish(struct capture *capture, struct process *process)
{
    const struct snapshot *snapshot = space_latest(process);
    /* BPF uses a layout whose id is above the image. Drawn first, it is below any image that comes later. */
    uint64_t id = programs_next_id(capture->programs);
    if (!snapshot || snapshot->image != __atomic_load_n(&process->state->image, __ATOMIC_SEQ_CST))
        return;
    struct range range;
    if (!ranges_take(&capture->layouts, MIN(snapshot->mappings.count, (size_t)LAYOUT_MAX_MAPPINGS), &range))
        return;
    for (uint32_t i = 0; i < range.count; i++)
        capture->programs->code_mappings[range.first + i] =
            code_mapping_of(process, &snapshot->mappings.items[i]);
    __atomic_store_n(&process->state->layout, id << 32 | range.first << LAYOUT_COUNT_BITS | range.count,
                     __ATOMIC_SEQ_CST);
    retire_layout(capture, process);
    process->layout = range;
}

/* Returns false if the mapping went away while it was being opened. */
static bool describe(struct capture *capture, const struct process *process, const struct map_entry *entry,
                     struct mapping *mapping)
{
    *mapping =
        (struct mapping){entry->start, entry->end, entry->file_offset, entry->inode, .kind = CODE_GENERATED};
    if (strncmp(entry->path, "[uprobes", strlen("[uprobes")) == 0)
        mapping->kind = CODE_TRAMPOLINE;
    if (!entry->inode && strcmp(entry->path, "[vdso]") != 0)
        return true;
    struct file *file = files_open_mapped(capture->files, process->anchor, entry);
    if (file && binary_load_bias(file->binary, entry->start, entry->file_offset, &mapping->bias)) {
        mapping->file = file;
        mapping->kind = CODE_FILE;
        return true;
    }
    file_release(file);
    if (file)
        return true;
    AUTO_CLOSE int fd = maps_open_file(process->anchor, entry);
    log_debug("pid %d: no symbols for %s", process->pid, entry->path);
    return fd >= 0 || (fd != -ESRCH && fd != -ENOENT);
}

/* A page here and there is compared. Breakpoints, and a little patching, may differ. */
static bool is_copy_of(const struct process *process, const struct mapping *mapping, struct binary *binary,
                       uint64_t bias)
{
    const uint64_t samples = 8;
    size_t compared = 0, equal = 0;
    for (uint64_t i = 0; i < samples; i++) {
        uint8_t found[256], original[sizeof(found)];
        uint64_t address = mapping->start + (mapping->end - mapping->start) / samples * i;
        size_t count = binary_read(binary, address - bias, original, sizeof(original));
        count = proc_read_memory(process->anchor, address, found, count);
        for (size_t j = 0; j < count; j++) {
            compared += original[j] != 0;
            equal += original[j] != 0 && original[j] == found[j];
        }
    }
    return compared && equal * 8 >= compared * 7;
}

static bool claim_for_file(struct capture *capture, const struct process *process,
                           const struct map_entry *neighbour, struct mapping *mapping)
{
    uint64_t bias;
    struct file *file = files_open_mapped(capture->files, process->anchor, neighbour);
    for (unsigned i = 0;
         file && binary_possible_bias(file->binary, neighbour->start, neighbour->file_offset, i, &bias);
         i++) {
        if (!is_copy_of(process, mapping, file->binary, bias))
            continue;
        *mapping = (struct mapping){
            mapping->start, mapping->end, mapping->file_offset, mapping->inode, bias, file, CODE_FILE, true};
        return true;
    }
    file_release(file);
    return false;
}

/* Code that a program has moved onto huge pages lies among the other mappings of the file that it came from.
 */
static void recognize_moved_text(struct capture *capture, const struct process *process,
                                 const map_entries *entries, const struct map_entry *entry,
                                 struct mapping *mapping)
{
    const struct map_entry *before = entry > entries->items ? entry - 1 : NULL;
    const struct map_entry *after = entry < vector_last(entries) ? entry + 1 : NULL;
    if (before && before->inode && entry->start - before->end <= LARGEST_SEGMENT_GAP &&
        claim_for_file(capture, process, before, mapping))
        return;
    if (after && after->inode && after->start - entry->end <= LARGEST_SEGMENT_GAP)
        claim_for_file(capture, process, after, mapping);
}

static void take_snapshot(struct capture *capture, const struct process *process, const map_entries *entries,
                          struct snapshot *snapshot)
{
    const struct snapshot *latest = space_latest(process);
    vector_for_each(entry, entries) {
        if (!entry->is_executable || strcmp(entry->path, "[vsyscall]") == 0)
            continue;
        const struct mapping *known =
            latest && latest->image == snapshot->image ? snapshot_find(latest, entry->start) : NULL;
        struct mapping mapping;
        if (known && known->start == entry->start && known->inode == entry->inode &&
            known->file_offset == entry->file_offset) {
            mapping = *known;
            mapping.end = entry->end;
            file_retain(mapping.file);
        } else if (!describe(capture, process, entry, &mapping)) {
            continue;
        }
        /* Even if it is known, since it may still have been empty at the last look. */
        if (mapping.kind == CODE_GENERATED)
            recognize_moved_text(capture, process, entries, entry, &mapping);
        vector_push(&snapshot->mappings, mapping);
    }
}

static bool snapshots_equal(const struct snapshot *left, const struct snapshot *right)
{
    if (!left || left->image != right->image || left->mappings.count != right->mappings.count)
        return false;
    for (size_t i = 0; i < left->mappings.count; i++) {
        const struct mapping *one = &left->mappings.items[i], *other = &right->mappings.items[i];
        if (one->start != other->start || one->end != other->end || one->file != other->file ||
            one->is_moved != other->is_moved)
            return false;
    }
    return true;
}

static bool replaces_code(const struct snapshot *newer, const struct snapshot *older)
{
    for (size_t i = 0; older && older->image == newer->image && i < older->mappings.count; i++) {
        const struct mapping *before = &older->mappings.items[i], *now = snapshot_find(newer, before->start);
        if (before->file && (!now || now->file != before->file || now->bias != before->bias))
            return true;
    }
    return false;
}

static void add_snapshot(struct process *process, struct snapshot snapshot)
{
    if (process->snapshots.count && snapshot.image == vector_last(&process->snapshots)->image) {
        snapshot_free(vector_last(&process->snapshots));
        process->snapshots.count--;
    } else if (process->snapshots.count == MAX_SNAPSHOTS) {
        snapshot_free(&process->snapshots.items[0]);
        vector_remove(&process->snapshots, 0);
    }
    vector_push(&process->snapshots, snapshot);
}

/* Returns whether one has just appeared. */
static bool find_perf_map(struct process *process, const struct snapshot *snapshot)
{
    vector_for_each(mapping, &snapshot->mappings)
        if (mapping->kind == CODE_GENERATED && !process->perf_map)
            return (process->perf_map = perf_map_open(process->anchor)) != NULL;
    return false;
}

int space_refresh(struct capture *capture, struct process *process, bool can_wait)
{
    process->last_snapshot_time = clock_now_ns();
    struct snapshot snapshot = {.image = __atomic_load_n(&process->state->image, __ATOMIC_SEQ_CST)};
    AUTO(maps_free) map_entries entries = {0};
    TRY(maps_read(process->anchor, &entries));
    take_snapshot(capture, process, &entries, &snapshot);
    /* Code that has gone without a word from the loader starts a new image too. */
    uint32_t image_read = snapshot.image;
    if (replaces_code(&snapshot, space_latest(process)))
        snapshot.image = programs_next_id(capture->programs);
    /* After an exec or an unload, a record that asks for another refresh is on its way. */
    bool is_stale = !__atomic_compare_exchange_n(&process->state->image, &image_read, snapshot.image, false,
                                                 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
    bool has_new_map = !is_stale && find_perf_map(process, &snapshot);
    if (is_stale ||
        (snapshots_equal(space_latest(process), &snapshot) && !has_new_map && process->layout.count)) {
        snapshot_free(&snapshot);
        return is_stale ? -EAGAIN : 0;
    }
    add_snapshot(process, snapshot);
    vector_for_each(mapping, &snapshot.mappings)
        if (mapping->file)
            files_convert(capture->files, mapping->file, can_wait);
    space_publish(capture, process);
    return 0;
}

void space_inherit(struct capture *capture, struct process *child, const struct process *parent)
{
    const struct snapshot *latest = space_latest(parent);
    if (!latest)
        return;
    struct snapshot copy = {.image = latest->image};
    vector_for_each(mapping, &latest->mappings) {
        vector_push(&copy.mappings, *mapping);
        file_retain(mapping->file);
    }
    vector_push(&child->snapshots, copy);
    space_publish(capture, child);
}

void space_deinit(struct capture *capture, struct process *process)
{
    retire_layout(capture, process);
    vector_for_each(snapshot, &process->snapshots)
        snapshot_free(snapshot);
    vector_free(&process->snapshots);
    perf_map_close(TAKE(process->perf_map));
}

/* Only the file whose segments cover the address has bytes there. */
static size_t read_constant(const struct process *process, uint64_t address, char *text, size_t size)
{
    const struct snapshot *snapshot = space_latest(process);
    for (size_t i = 0; snapshot && i < snapshot->mappings.count; i++) {
        const struct mapping *mapping = &snapshot->mappings.items[i];
        size_t count =
            mapping->file ? binary_read(mapping->file->binary, address - mapping->bias, text, size) : 0;
        if (count)
            return count;
    }
    return 0;
}

bool space_read_string(const struct process *process, uint64_t address, char *text, size_t size)
{
    /* This also brings the page in, so BPF can read it next time. A read that crosses pages may fail whole.
     */
    size_t in_page = MIN(size - 1, COPY_PAGE - address % COPY_PAGE);
    size_t count = process->has_exited ? 0 : proc_read_memory(process->anchor, address, text, in_page);
    if (count && !memchr(text, 0, count))
        count += proc_read_memory(process->anchor, address + count, text + count, size - 1 - count);
    if (!count)
        count = read_constant(process, address, text, size - 1);
    text[count] = '\0';
    return count > 0;
}
