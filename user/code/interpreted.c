#include "code/interpreted.h"

#include <sys/param.h>

#include "runtimes/interpreter.h"

/* What the table of locations holds for a frame that is no frame of the interpreter's. */
#define NOT_CODE ((location_id)-1)

struct interpreted interpreted_of(struct catalog *catalog, struct stack_records *records,
                                  struct address_space *address_space, pid_t pid)
{
    return (struct interpreted){catalog, records, address_space, pid, TABLE_OF(location_id), TABLE_OF(bool)};
}

void interpreted_deinit(struct interpreted *interpreted)
{
    table_free(&interpreted->locations);
    table_free(&interpreted->loops);
}

/* Such a location has no address, so it gets a hash of its name. The same line is then the same everywhere.
 */
static location_id add_location(struct catalog *catalog, const char *path, const struct source_frame *source)
{
    module_id module = catalog_add_module(catalog, (struct module){catalog_add_string(catalog, path)});
    uint64_t hash = hash_mix(hash_bytes(source->function, strlen(source->function)) + source->line);
    hash = hash_mix(hash ^ hash_bytes(source->file, strlen(source->file)));
    /* It must survive the formats whose addresses are signed. */
    location_id first_new = catalog_counts(catalog).locations,
                location = catalog_add_location(catalog, module, hash >> 1);
    struct frame frame = {catalog_add_string(catalog, source->function),
                          catalog_add_string(catalog, source->file), source->line};
    if (location == first_new)
        catalog_add_naming(catalog, (struct naming){location, 1, &frame});
    return location;
}

static location_id locate(struct interpreted *interpreted, const struct interpreter *interpreter,
                          const struct stack_record *record, uint64_t word)
{
    uint64_t reference = code_reference(record->code_salt, word);
    uint32_t instruction = interpreted_instruction(word);
    uint64_t key = hash_mix(reference) + instruction;
    const location_id *known = table_find(&interpreted->locations, key);
    if (known)
        return *known;
    const struct code_record *code =
        stack_records_find_code(interpreted->records, record->record.slot, reference);
    struct source_frame source = {0};
    if (!code || !interpreter->type->name(interpreter, code, instruction, interpreted->pid, &source))
        return NOT_CODE;
    location_id location =
        source.function ? add_location(interpreted->catalog, interpreter->type->module, &source) : 0;
    free(source.function);
    free(source.file);
    return *(location_id *)table_insert(&interpreted->locations, key, NULL) = location;
}

static const struct interpreter *interpreter_in(const struct mapping *mapping)
{
    const struct interpreter *interpreter = mapping && mapping->file ? file_interpreter(mapping->file) : NULL;
    return interpreter && !interpreter->problem ? interpreter : NULL;
}

void interpreted_take(struct interpreted *interpreted, const struct stack_record *record,
                      struct interpreted_frames *frames)
{
    frames->count = 0;
    frames->is_cut = record->lacks_interpreted;
    if (!record->interpreted_depth)
        return;
    const struct mapping *mapping =
        address_space_find(interpreted->address_space, record->image, record->interpreter);
    const struct interpreter *interpreter = interpreter_in(mapping);
    frames->file = interpreter ? mapping->file : NULL;
    while (interpreter && frames->count < record->interpreted_depth) {
        uint64_t word = record->addresses[record->depth + frames->count];
        location_id location = locate(interpreted, interpreter, record, word);
        if (location == NOT_CODE)
            break;
        frames->items[frames->count].location = location;
        frames->items[frames->count++].is_entry = word & INTERPRETED_ENTRY;
    }
    frames->is_cut |= frames->count < record->interpreted_depth;
}

static bool is_loop(struct interpreted *interpreted, struct file *file, location_id id)
{
    const struct location *location = catalog_location(interpreted->catalog, id);
    if (location->module != file_module(file))
        return false;
    bool is_new, *known = table_insert(&interpreted->loops, id, &is_new);
    if (is_new)
        *known = file_interpreter(file)->type->is_loop(file_interpreter(file), location->address);
    return *known;
}

/* Appends the frames from `*next` to the next entry. */
static void add_group(const struct interpreted_frames *frames, uint32_t *next, location_id *merged,
                      uint32_t *depth)
{
    for (bool is_last = false; !is_last && *next < frames->count; ++*next) {
        is_last = frames->items[*next].is_entry;
        if (frames->items[*next].location)
            merged[(*depth)++] = frames->items[*next].location;
    }
}

/*
 * Each call of the interpreter's loop runs one group of frames, which take its place. The innermost call has
 * none yet while it starts, or no longer as it ends. Groups that are left over lie beyond the end of a native
 * stack that stopped short.
 */
struct stack interpreted_merge(struct interpreted *interpreted, const struct interpreted_frames *frames,
                               struct stack native, location_id *merged)
{
    struct stack stack = {merged, 0, native.truncated || frames->is_cut};
    if (!frames->count)
        return (struct stack){native.locations, native.depth, stack.truncated};
    bool loops[STACK_MAX_DEPTH];
    int surplus = !frames->items[frames->count - 1].is_entry ? -1 : 0;
    for (uint32_t i = 0; i < native.depth; i++)
        surplus += loops[i] = is_loop(interpreted, frames->file, native.locations[i]);
    for (uint32_t i = 0; i < frames->count; i++)
        surplus -= frames->items[i].is_entry;
    bool is_first_empty = surplus == 1 && !frames->is_cut;
    uint32_t next = 0;
    for (uint32_t i = 0; i < native.depth && !(frames->is_cut && next == frames->count); i++) {
        if (loops[i] && !is_first_empty && next < frames->count)
            add_group(frames, &next, merged, &stack.depth);
        else
            merged[stack.depth++] = native.locations[i];
        is_first_empty &= !loops[i];
    }
    while (next < frames->count)
        add_group(frames, &next, merged, &stack.depth);
    return stack;
}

static void add_code(void *context, const struct code_record *code)
{
    stack_records_add_code(context, code);
}

void interpreted_read(struct interpreted *interpreted, pid_t tid, uint64_t thread_pointer,
                      struct stack_record *record)
{
    vector_for_each(mapping, address_space_mappings(interpreted->address_space)) {
        const struct interpreter *interpreter = interpreter_in(mapping);
        if (!interpreter)
            continue;
        uint64_t frames[INTERPRETED_MAX_DEPTH];
        struct resting_thread thread = {tid, thread_pointer, mapping->bias, add_code, interpreted->records};
        record->code_salt = hash_mix(record->image) + (uint64_t)interpreted->pid;
        interpreter->type->read_frames(interpreter, &thread, record, frames);
        uint32_t room = STACK_MAX_DEPTH - record->interpreted_depth;
        record->record.flags &= record->depth > room ? ~STACK_WHOLE : ~0;
        record->depth = MIN(record->depth, room);
        memcpy(record->addresses + record->depth, frames, record->interpreted_depth * sizeof(*frames));
        return;
    }
}
