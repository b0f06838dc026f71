/*
 * One tensorflow.StepStats: a device for each process, and a node for each step. A node is complete only once
 * its last block is freed, and every length comes before what it measures. So finished nodes wait in a
 * temporary file, and are copied out in order at the end.
 */
#include <inttypes.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/table.h"
#include "base/temporary_file.h"
#include "base/text.h"
#include "base/units.h"
#include "export/allocation_records.h"
#include "export/export.h"
#include "step_stats.pb-c.h"

#define MESSAGE_MAX_BYTES INT32_MAX

/* The fields whose contents are packed apart from the message that holds them. */
enum {
    FIELD_DEV_STATS = 1,
    FIELD_NODE_STATS = 2,
    FIELD_MEMORY = 6,
    FIELD_ALLOCATION_RECORDS = 6,
};

typedef VECTOR(uint8_t) byte_vector;

/* A step that is open, or still has live blocks. */
struct node {
    byte_vector head, memory; /* packed fields of its NodeExecStats, and of its AllocatorMemoryUsed */
    uint64_t live_blocks, begin;
    const struct process *process;
    uint32_t depth;
    bool has_ended;
};

struct spooled {
    const struct process *process;
    uint64_t begin;
    uint32_t depth, offset, size;
};

struct step_stats {
    struct observer observer;
    const struct results *results;
    struct table nodes;
    VECTOR(struct spooled) spooled;
    FILE *spool;
    uint64_t spool_size, held_size, cut_steps;
};

struct field_head {
    uint8_t bytes[11];
    size_t size;
};

/* The tag and the length that go before an embedded message. */
static struct field_head field_head(unsigned field, uint64_t length)
{
    struct field_head head = {{(uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)}, 1};
    for (; length >= 0x80; length >>= 7)
        head.bytes[head.size++] = (uint8_t)(length | 0x80);
    head.bytes[head.size++] = (uint8_t)length;
    return head;
}

static uint8_t *extend(byte_vector *bytes, size_t size)
{
    vector_reserve(bytes, bytes->count + size);
    bytes->count += size;
    return bytes->items + bytes->count - size;
}

static void append_message(byte_vector *bytes, const ProtobufCMessage *message)
{
    protobuf_c_message_pack(message, extend(bytes, protobuf_c_message_get_packed_size(message)));
}

static void append_field_head(byte_vector *bytes, unsigned field, size_t length)
{
    struct field_head head = field_head(field, length);
    memcpy(extend(bytes, head.size), head.bytes, head.size);
}

static void put_bytes(const byte_vector *bytes, FILE *out)
{
    if (bytes->count)
        fwrite_unlocked(bytes->items, 1, bytes->count, out);
}

static int check_size(uint64_t size)
{
    if (size <= MESSAGE_MAX_BYTES)
        return 0;
    return fail(-EFBIG, "this StepStats would pass protobuf's limit of 2 GiB for one message; narrow it with "
                        "--since, --until or --step, or export allocation-records and timings instead");
}

static int fail_spool(void)
{
    return fail_errno("cannot use a temporary file for step-stats (TMPDIR chooses the folder)");
}

static uint64_t node_key(const struct tracked_thread *thread, uint64_t serial)
{
    return hash_mix(thread->process->number + 1) + serial;
}

static void node_free(struct node *node)
{
    vector_free(&node->head);
    vector_free(&node->memory);
}

static int spool_node(struct step_stats *stats, struct node *node)
{
    stats->held_size -= node->memory.count;
    if (!node->has_ended)
        return 0;
    if (node->memory.count)
        append_field_head(&node->head, FIELD_MEMORY, node->memory.count);
    struct field_head head = field_head(FIELD_NODE_STATS, node->head.count + node->memory.count);
    uint64_t size = head.size + node->head.count + node->memory.count;
    TRY(check_size(stats->spool_size + size));
    fwrite_unlocked(head.bytes, 1, head.size, stats->spool);
    put_bytes(&node->head, stats->spool);
    put_bytes(&node->memory, stats->spool);
    vector_push(&stats->spooled, (struct spooled){node->process, node->begin, node->depth,
                                                  (uint32_t)stats->spool_size, (uint32_t)size});
    stats->spool_size += size;
    return ferror(stats->spool) ? fail_spool() : 0;
}

static int retire(struct step_stats *stats, struct node *node)
{
    int result = spool_node(stats, node);
    node_free(node);
    table_remove(&stats->nodes, table_key_of(node));
    return result;
}

static int add_record(struct step_stats *stats, struct node *node, const struct block_fact *block,
                      bool is_free)
{
    uint8_t record[ALLOCATION_RECORD_MAX_BYTES];
    size_t before = node->memory.count,
           size = allocation_record_pack(stats->results->info, block, is_free, record);
    append_field_head(&node->memory, FIELD_ALLOCATION_RECORDS, size);
    memcpy(extend(&node->memory, size), record, size);
    stats->held_size += node->memory.count - before;
    return check_size(stats->spool_size + stats->held_size);
}

static int allocated(struct observer *observer, const struct block_fact *block)
{
    struct step_stats *stats = CONTAINER_OF(observer, struct step_stats, observer);
    if (!block->by.serial)
        return 0;
    struct node *node = table_insert(&stats->nodes, node_key(block->by.thread, block->by.serial), NULL);
    node->live_blocks++;
    return add_record(stats, node, block, false);
}

/* As in TensorFlow, a free belongs to the node that made the allocation. */
static int release(struct observer *observer, const struct block_fact *block, bool is_free)
{
    struct step_stats *stats = CONTAINER_OF(observer, struct step_stats, observer);
    struct node *node =
        block->by.serial ? table_find(&stats->nodes, node_key(block->by.thread, block->by.serial)) : NULL;
    if (!node)
        return 0;
    if (is_free)
        TRY(add_record(stats, node, block, true));
    return --node->live_blocks == 0 && node->has_ended ? retire(stats, node) : 0;
}

static int freed(struct observer *observer, const struct block_fact *block)
{
    return release(observer, block, true);
}

static int abandoned(struct observer *observer, const struct block_fact *block)
{
    return block->outlives_free ? 0 : release(observer, block, false);
}

static char *valid_string(const struct step_stats *stats, string_id id)
{
    return text_valid_utf8(catalog_string(stats->results->catalog, id));
}

static void pack_times(const struct step_stats *stats, const struct tracked_step *step, struct node *node)
{
    AUTO_FREE char *kind = text_valid_utf8(step->kind->name);
    AUTO_FREE char *id = step->id ? valid_string(stats, step->id) : xasprintf("#%" PRIu64, step->number);
    /* TensorFlow's timeline takes a bar's title from the `op` of `name = op(inputs)`. */
    AUTO_FREE char *label = xasprintf("%s %s = %s()", kind, id, kind);
    uint64_t begin = stats->results->info->start_epoch_ns + step->begin, length = step->end - step->begin;
    Tensorflow__NodeExecStats times = TENSORFLOW__NODE_EXEC_STATS__INIT;
    times.node_name = kind;
    times.timeline_label = label;
    times.thread_id = step->thread->tid;
    times.all_start_nanos = (int64_t)begin;
    times.op_end_rel_nanos = times.all_end_rel_nanos = (int64_t)length;
    times.all_start_micros = (int64_t)(begin / NS_PER_US);
    /* Both ends are rounded as the records' times are, so that its allocations fall inside it. */
    times.op_end_rel_micros = times.all_end_rel_micros =
        (int64_t)((begin + length) / NS_PER_US - begin / NS_PER_US);
    append_message(&node->head, &times.base);
}

static void pack_memory(struct step_stats *stats, const struct tracked_step *step, struct node *node)
{
    const char *domain = stats->results->filter->domain;
    AUTO_FREE char *allocator = domain && strcmp(domain, STANDARD_DOMAIN_NAME) != 0
                                    ? text_valid_utf8(domain)
                                    : valid_string(stats, node->process->allocator);
    Tensorflow__AllocatorMemoryUsed memory = TENSORFLOW__ALLOCATOR_MEMORY_USED__INIT;
    memory.allocator_name = *allocator ? allocator : "unknown";
    memory.total_bytes = (int64_t)step->allocated_bytes;
    memory.peak_bytes = (int64_t)step->peak_bytes;
    memory.live_bytes = (int64_t)step->live_bytes;
    memory.allocator_bytes_in_use = (int64_t)node->process->heap.live_bytes;
    size_t before = node->memory.count;
    append_message(&node->memory, &memory.base);
    stats->held_size += node->memory.count - before;
}

static int step_ended(struct observer *observer, const struct tracked_step *step)
{
    struct step_stats *stats = CONTAINER_OF(observer, struct step_stats, observer);
    if (step->ending == STEP_CUT) {
        stats->cut_steps++;
        return 0;
    }
    uint64_t key = node_key(step->thread, step->serial);
    struct node *node = table_find(&stats->nodes, key);
    if (node && node->has_ended)
        TRY(retire(stats, node));
    node = table_insert(&stats->nodes, key, NULL);
    node->has_ended = true;
    node->process = stats->results->processes.items[step->thread->process->number];
    node->begin = step->begin;
    node->depth = step->depth;
    pack_times(stats, step, node);
    if (step->has_any_heap || node->memory.count)
        pack_memory(stats, step, node);
    return node->live_blocks ? 0 : retire(stats, node);
}

static int compare_processes(const struct process *left, const struct process *right)
{
    if (left->start != right->start)
        return COMPARE(left->start, right->start);
    return left->pid != right->pid ? COMPARE(left->pid, right->pid) : COMPARE(left->index, right->index);
}

static int compare_spooled(const void *left_node, const void *right_node)
{
    const struct spooled *left = left_node, *right = right_node;
    if (left->process != right->process)
        return compare_processes(left->process, right->process);
    if (left->begin != right->begin)
        return COMPARE(left->begin, right->begin);
    return left->depth != right->depth ? COMPARE(left->depth, right->depth)
                                       : COMPARE(left->offset, right->offset);
}

/* Packed messages of one type merge when they are joined, so the device is built a field at a time. */
static void pack_device(const struct step_stats *stats, const struct process *process, byte_vector *bytes)
{
    AUTO_FREE char *name = valid_string(stats, process->name);
    /* The timeline takes a device with "/stream:" or "/memcpy" in its name for a GPU. */
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    AUTO_FREE char *title = xasprintf("%s (pid %u)", name, process->pid);
    Tensorflow__DeviceStepStats device = TENSORFLOW__DEVICE_STEP_STATS__INIT;
    device.device = title;
    append_message(bytes, &device.base);
    vector_for_each(thread, &stats->results->threads) {
        if ((*thread)->process != process || !(*thread)->selected)
            continue;
        AUTO_FREE char *thread_name = valid_string(stats, (*thread)->name);
        Tensorflow__DeviceStepStats__ThreadNamesEntry
            entry = TENSORFLOW__DEVICE_STEP_STATS__THREAD_NAMES_ENTRY__INIT,
            *entries = &entry;
        entry.key = (*thread)->tid;
        entry.value = thread_name;
        Tensorflow__DeviceStepStats named = TENSORFLOW__DEVICE_STEP_STATS__INIT;
        named.n_thread_names = 1;
        named.thread_names = &entries;
        append_message(bytes, &named.base);
    }
}

static int copy_node(const struct step_stats *stats, const struct spooled *node, FILE *out)
{
    uint8_t bytes[1 << 14];
    for (size_t done = 0; done < node->size;) {
        ssize_t got = pread(fileno(stats->spool), bytes, MIN(sizeof(bytes), node->size - done),
                            (off_t)(node->offset + done));
        if (got <= 0)
            return fail_spool();
        done += (size_t)got;
        fwrite_unlocked(bytes, 1, (size_t)got, out);
    }
    return 0;
}

/* Writes the nodes from `first` that are of one process, and returns their number. */
static ssize_t put_device(struct step_stats *stats, size_t first, FILE *out)
{
    const struct spooled *nodes = stats->spooled.items + first;
    byte_vector fields = {0};
    pack_device(stats, nodes->process, &fields);
    uint64_t size = fields.count;
    size_t count = 0;
    while (first + count < stats->spooled.count && nodes[count].process == nodes->process)
        size += nodes[count++].size;
    struct field_head head = field_head(FIELD_DEV_STATS, size);
    stats->held_size += head.size + fields.count;
    fwrite_unlocked(head.bytes, 1, head.size, out);
    put_bytes(&fields, out);
    vector_free(&fields);
    TRY(check_size(stats->spool_size + stats->held_size));
    for (size_t i = 0; i < count; i++)
        TRY(copy_node(stats, &nodes[i], out));
    return (ssize_t)count;
}

static int put_devices(struct step_stats *stats, FILE *out)
{
    table_for_each(struct node, node, &stats->nodes)
        TRY(spool_node(stats, node));
    if (fflush(stats->spool) != 0)
        return fail_spool();
    vector_sort(&stats->spooled, compare_spooled);
    for (size_t done = 0; done < stats->spooled.count;) {
        ssize_t count = put_device(stats, done, out);
        TRY((int)count);
        done += (size_t)count;
    }
    return 0;
}

static void step_stats_deinit(struct step_stats *stats)
{
    table_for_each(struct node, node, &stats->nodes)
        node_free(node);
    table_free(&stats->nodes);
    vector_free(&stats->spooled);
    fclose_guard(&stats->spool);
}

static int write_step_stats(struct export_source *source, FILE *out)
{
    int spool = temporary_file_open();
    TRY(spool);
    AUTO(step_stats_deinit)
    struct step_stats stats = {
        .observer = {.allocated = allocated, .freed = freed, .abandoned = abandoned, .step = step_ended},
        .results = source->results,
        .nodes = TABLE_OF(struct node),
        .spool = fdopen(spool, "w"),
    };
    if (!stats.spool)
        return fail_spool();
    TRY(export_replay(source, &stats.observer));
    TRY(put_devices(&stats, out));
    if (stats.cut_steps)
        log_warning("step-stats leaves out steps that were not seen from begin to end: %s.",
                    format_count(stats.cut_steps).text);
    else if (!stats.spooled.count)
        log_warning("There are no steps, so step-stats is empty. %s",
                    filter_is_empty(source->filter) ? "Record with --step FUNCTION." : "Widen the filter.");
    return 0;
}

static const struct export_format step_stats_format = {
    .name = "step-stats",
    .order = 3,
    .summary = "One tensorflow.StepStats, with a node for each step",
    .is_binary = true,
    .write = write_step_stats,
};
REGISTER(exports, step_stats_format);
