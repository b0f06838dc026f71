#include "export/perfetto_stream.h"

#include "base/text.h"

enum {
    SEQUENCE = 1,
    SEQUENCE_STARTS = 1,
    USES_INTERNED = 2
};

static void write_packet(struct perfetto_stream *stream, Perfetto__Packet *packet)
{
    packet->sequence = SEQUENCE;
    packet->flags = stream->packed.capacity ? USES_INTERNED : SEQUENCE_STARTS;
    Perfetto__Trace trace = PERFETTO__TRACE__INIT;
    trace.packets = &packet;
    trace.n_packets = 1;
    uint8_t *bytes = vector_reserve(&stream->packed, perfetto__trace__get_packed_size(&trace));
    fwrite(bytes, 1, perfetto__trace__pack(&trace, bytes), stream->out);
}

void perfetto_stream_init(struct perfetto_stream *stream, FILE *out, const struct catalog *catalog)
{
    *stream = (struct perfetto_stream){.out = out, .catalog = catalog};
    write_packet(stream, &(Perfetto__Packet)PERFETTO__PACKET__INIT);
}

void perfetto_stream_deinit(struct perfetto_stream *stream)
{
    struct interner *all[] = {&stream->event_names, &stream->argument_names, &stream->function_names,
                              &stream->path_parts,  &stream->modules,        &stream->frames,
                              &stream->stacks};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++)
        interner_free(all[i]);
    vector_free(&stream->packed);
}

static void write_track(struct perfetto_stream *stream, Perfetto__Track *track, uint64_t id, uint64_t parent)
{
    track->id = id;
    track->parent = parent;
    track->has_parent = parent != 0;
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.track = track;
    write_packet(stream, &packet);
}

void perfetto_declare_process(struct perfetto_stream *stream, uint64_t track, uint32_t pid, const char *name)
{
    AUTO_FREE char *printable = text_printable(name);
    Perfetto__Process process = {PROTOBUF_C_MESSAGE_INIT(&perfetto__process__descriptor), .pid = (int32_t)pid,
                                 .name = printable};
    Perfetto__Track message = PERFETTO__TRACK__INIT;
    message.process = &process;
    write_track(stream, &message, track, 0);
}

void perfetto_declare_thread(struct perfetto_stream *stream, uint64_t track, uint32_t pid, uint32_t tid,
                             const char *name)
{
    AUTO_FREE char *printable = text_printable(name);
    Perfetto__Thread thread = {PROTOBUF_C_MESSAGE_INIT(&perfetto__thread__descriptor), .pid = (int32_t)pid,
                               .tid = (int32_t)tid, .name = printable};
    Perfetto__Track message = PERFETTO__TRACK__INIT;
    message.thread = &thread;
    write_track(stream, &message, track, 0);
}

void perfetto_declare_track(struct perfetto_stream *stream, uint64_t track, uint64_t parent, const char *name)
{
    Perfetto__Track message = PERFETTO__TRACK__INIT;
    message.name = (char *)name;
    write_track(stream, &message, track, parent);
}

void perfetto_declare_bytes(struct perfetto_stream *stream, uint64_t track, uint64_t parent, const char *name)
{
    Perfetto__Counter counter = PERFETTO__COUNTER__INIT;
    Perfetto__Track message = PERFETTO__TRACK__INIT;
    counter.unit = PERFETTO__COUNTER__UNIT__BYTES;
    message.counter = &counter;
    message.name = (char *)name;
    write_track(stream, &message, track, parent);
}

/* True the first time. */
static bool assign_id(struct interner *known, const void *key, size_t size, uint64_t *id)
{
    size_t count = known->entries.count;
    *id = interner_add(known, key, size) + UINT64_C(1);
    return *id > count;
}

static void write_interned(struct perfetto_stream *stream, Perfetto__Interned *interned)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.interned = interned;
    write_packet(stream, &packet);
}

static uint64_t intern_text(struct perfetto_stream *stream, struct interner *known, const char *text)
{
    Perfetto__Text entry = PERFETTO__TEXT__INIT, *list = &entry;
    if (!assign_id(known, text, strlen(text), &entry.id))
        return entry.id;
    AUTO_FREE char *printable = entry.text = text_printable(text);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.event_names = interned.argument_names = interned.function_names = interned.path_parts = &list;
    interned.n_event_names = known == &stream->event_names;
    interned.n_argument_names = known == &stream->argument_names;
    interned.n_function_names = known == &stream->function_names;
    interned.n_path_parts = known == &stream->path_parts;
    write_interned(stream, &interned);
    return entry.id;
}

static uint64_t intern_module(struct perfetto_stream *stream, module_id module)
{
    Perfetto__Mapping mapping = PERFETTO__MAPPING__INIT, *list = &mapping;
    if (!assign_id(&stream->modules, &module, sizeof(module), &mapping.id))
        return mapping.id;
    const char *path = catalog_string(stream->catalog, catalog_module(stream->catalog, module)->path);
    /* Readers put a slash before each part. */
    uint64_t part = intern_text(stream, &stream->path_parts, *path ? path + (*path == '/') : "[unknown]");
    mapping.path_part_ids = &part;
    mapping.n_path_part_ids = 1;
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.mappings = &list;
    interned.n_mappings = 1;
    write_interned(stream, &interned);
    return mapping.id;
}

static uint64_t intern_frame(struct perfetto_stream *stream, location_id id, const char *function)
{
    const struct location *location = catalog_location(stream->catalog, id);
    Perfetto__Frame frame = PERFETTO__FRAME__INIT, *list = &frame;
    frame.function_name_id = intern_text(stream, &stream->function_names, function);
    uint64_t key[] = {id, frame.function_name_id};
    if (!assign_id(&stream->frames, key, sizeof(key), &frame.id))
        return frame.id;
    frame.mapping_id = intern_module(stream, location->module);
    frame.address = location->address;
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.frames = &list;
    interned.n_frames = 1;
    write_interned(stream, &interned);
    return frame.id;
}

static uint64_t intern_stack(struct perfetto_stream *stream, stack_id id)
{
    Perfetto__Callstack callstack = PERFETTO__CALLSTACK__INIT, *list = &callstack;
    if (!assign_id(&stream->stacks, &id, sizeof(id), &callstack.id))
        return callstack.id;
    VECTOR(uint64_t) frames = {0};
    for (struct frame_cursor frame = {0}; catalog_next_frame(stream->catalog, id, &frame);)
        vector_push(&frames, intern_frame(stream, frame.location, frame.function));
    if (!frames.count || catalog_stack(stream->catalog, id).truncated)
        vector_push(&frames, intern_frame(stream, 0, frames.count ? "[truncated]" : "[unknown]"));
    AUTO_FREE uint64_t *outermost_first = callstack.frame_ids = xcalloc(frames.count, sizeof(uint64_t));
    while (frames.count)
        outermost_first[callstack.n_frame_ids++] = frames.items[--frames.count];
    vector_free(&frames);
    Perfetto__Interned interned = PERFETTO__INTERNED__INIT;
    interned.callstacks = &list;
    interned.n_callstacks = 1;
    write_interned(stream, &interned);
    return callstack.id;
}

static Perfetto__TrackEvent new_event(struct perfetto_stream *stream, Perfetto__TrackEvent__Type type,
                                      uint64_t track, const char *name)
{
    Perfetto__TrackEvent event = PERFETTO__TRACK_EVENT__INIT;
    event.type = type;
    event.track = track;
    event.has_name_id = name != NULL;
    event.name_id = name ? intern_text(stream, &stream->event_names, name) : 0;
    return event;
}

static void write_timed(struct perfetto_stream *stream, uint64_t time, Perfetto__TrackEvent *event,
                        Perfetto__Sample *sample)
{
    Perfetto__Packet packet = PERFETTO__PACKET__INIT;
    packet.has_time_ns = true;
    packet.time_ns = time;
    packet.event = event;
    packet.sample = sample;
    write_packet(stream, &packet);
}

void perfetto_write_slice(struct perfetto_stream *stream, const struct perfetto_slice *slice)
{
    Perfetto__Argument arguments[PERFETTO_MAX_ARGUMENTS], *list[PERFETTO_MAX_ARGUMENTS];
    Perfetto__TrackEvent begin =
        new_event(stream, PERFETTO__TRACK_EVENT__TYPE__BEGIN, slice->track, slice->name);
    begin.arguments = list;
    for (size_t i = 0; i < PERFETTO_MAX_ARGUMENTS && slice->arguments[i].name; i++) {
        const struct perfetto_argument *given = &slice->arguments[i];
        if (given->text && !*given->text)
            continue;
        Perfetto__Argument *argument = list[begin.n_arguments++] = &arguments[i];
        perfetto__argument__init(argument);
        argument->name_id = intern_text(stream, &stream->argument_names, given->name);
        argument->text = given->text ? text_printable(given->text) : NULL;
        argument->has_number = !given->text;
        argument->number = given->number;
    }
    size_t count = begin.n_arguments;
    write_timed(stream, slice->begin, &begin, NULL);
    for (size_t i = 0; i < count; i++)
        free(list[i]->text);
    Perfetto__TrackEvent end = new_event(stream, PERFETTO__TRACK_EVENT__TYPE__END, slice->track, NULL);
    write_timed(stream, slice->end, &end, NULL);
}

void perfetto_write_counter(struct perfetto_stream *stream, uint64_t track, uint64_t time, uint64_t value)
{
    Perfetto__TrackEvent event = new_event(stream, PERFETTO__TRACK_EVENT__TYPE__COUNTER, track, NULL);
    event.has_counter_value = true;
    event.counter_value = (int64_t)value;
    write_timed(stream, time, &event, NULL);
}

void perfetto_write_sample(struct perfetto_stream *stream, const struct event *sample)
{
    Perfetto__Sample message = PERFETTO__SAMPLE__INIT;
    message.pid = sample->pid;
    message.tid = sample->tid;
    message.callstack_id = intern_stack(stream, sample->sample.stack);
    write_timed(stream, sample->time, NULL, &message);
}
