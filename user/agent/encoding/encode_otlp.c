#include <math.h>
#include <sys/random.h>

#include "agent/encoding/otlp_request.h"
#include "base/interner.h"
#include "base/text.h"
#include "base/version.h"
#include "export/messages.h"

/* One table of the dictionary, and each row's index by a key of ours. */
struct rows {
    const ProtobufCMessageDescriptor *type;
    VECTOR(void *) messages;
    struct table indexes;
};

struct encoder {
    const struct batch *batch;
    struct messages pool;
    struct interner strings;
    struct interner values; /* only to number them: an attribute holds its value, and not an index to it */
    struct rows mappings, locations, functions, links, attributes, stacks;
};

/* Keys of locations that are in no catalog. */
#define UNKNOWN_KEY (UINT64_C(1) << 32)
#define TRUNCATED_KEY (UNKNOWN_KEY + 1)

#define NEW_MESSAGE(encoder, name) messages_new(&(encoder)->pool, &otlp__##name##__descriptor)
#define NEW_LIST(encoder, count) messages_array(&(encoder)->pool, count, sizeof(void *))

static struct rows rows_start(struct encoder *encoder, const ProtobufCMessageDescriptor *type)
{
    struct rows rows = {.type = type, .indexes = TABLE_OF(int32_t)};
    vector_push(&rows.messages, messages_new(&encoder->pool, type));
    return rows;
}

/* Gives the key's index. Returns the row to fill in, or NULL if it was there already. */
static void *rows_add(struct encoder *encoder, struct rows *rows, uint64_t key, int32_t *index)
{
    bool added;
    int32_t *slot = table_insert(&rows->indexes, key, &added);
    if (added) {
        *slot = (int32_t)rows->messages.count;
        vector_push(&rows->messages, messages_new(&encoder->pool, rows->type));
    }
    *index = *slot;
    return added ? *vector_last(&rows->messages) : NULL;
}

static void encoder_init(struct encoder *encoder, const struct batch *batch)
{
    encoder->batch = batch;
    interner_add(&encoder->strings, "", 0);
    encoder->mappings = rows_start(encoder, &otlp__mapping__descriptor);
    encoder->locations = rows_start(encoder, &otlp__location__descriptor);
    encoder->functions = rows_start(encoder, &otlp__function__descriptor);
    encoder->links = rows_start(encoder, &otlp__link__descriptor);
    encoder->attributes = rows_start(encoder, &otlp__attribute__descriptor);
    encoder->stacks = rows_start(encoder, &otlp__stack__descriptor);
}

static void encoder_deinit(struct encoder *encoder)
{
    struct rows *all[] = {&encoder->mappings, &encoder->locations,  &encoder->functions,
                          &encoder->links,    &encoder->attributes, &encoder->stacks};
    for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
        vector_free(&all[i]->messages);
        table_free(&all[i]->indexes);
    }
    interner_free(&encoder->strings);
    interner_free(&encoder->values);
    messages_deinit(&encoder->pool);
}

static int32_t string_index(struct encoder *encoder, const char *text)
{
    return (int32_t)interner_add(&encoder->strings, text, strlen(text));
}

static Otlp__Value *new_value(struct encoder *encoder, const char *text)
{
    Otlp__Value *value = NEW_MESSAGE(encoder, value);
    value->text = messages_keep(&encoder->pool, text_valid_utf8(text));
    return value;
}

/* Adds to a list of `count` attributes, which has room for two, and returns its new length. */
static size_t add_attribute(struct encoder *encoder, int32_t **list, size_t count, const char *name,
                            const char *text)
{
    if (!text || !*text)
        return count;
    if (!count)
        *list = messages_array(&encoder->pool, 2, sizeof(**list));
    int32_t name_index = string_index(encoder, name);
    uint64_t key = (uint64_t)name_index << 32 | interner_add(&encoder->values, text, strlen(text));
    Otlp__Attribute *attribute = rows_add(encoder, &encoder->attributes, key, *list + count);
    if (attribute) {
        attribute->name = name_index;
        attribute->value = new_value(encoder, text);
    }
    return count + 1;
}

/* Addresses are the file's own, so each file is mapped at 0. */
static void set_place(struct encoder *encoder, Otlp__Location *location, location_id id)
{
    const struct catalog *catalog = encoder->batch->catalog;
    const struct location *place = catalog_location(catalog, id);
    location->address = place->address;
    if (!place->module)
        return;
    /* Two containers of one image have two modules that look the same, and a table may not repeat a row. */
    const struct module *module = catalog_module(catalog, place->module);
    uint64_t key = (uint64_t)module->path << 32 | module->build_id;
    Otlp__Mapping *mapping = rows_add(encoder, &encoder->mappings, key, &location->mapping);
    if (mapping) {
        mapping->path = string_index(encoder, catalog_string(catalog, module->path));
        mapping->n_attributes =
            add_attribute(encoder, &mapping->attributes, 0, "process.executable.build_id.gnu",
                          catalog_string(catalog, module->build_id));
    }
    mapping = encoder->mappings.messages.items[location->mapping];
    mapping->memory_limit = MAX(mapping->memory_limit, place->address + 1);
}

static void add_line(struct encoder *encoder, Otlp__Location *location, const char *name, const char *file,
                     uint32_t number)
{
    Otlp__Line *line = location->lines[location->n_lines++] = NEW_MESSAGE(encoder, line);
    line->line = number;
    int32_t name_index = string_index(encoder, name), file_index = string_index(encoder, file);
    uint64_t key = (uint64_t)name_index << 32 | (uint32_t)file_index;
    Otlp__Function *function = rows_add(encoder, &encoder->functions, key, &line->function);
    if (function) {
        function->name = name_index;
        function->file = file_index;
    }
}

static Otlp__Location *push_location(struct encoder *encoder, Otlp__Stack *stack, uint64_t key, size_t lines)
{
    Otlp__Location *location =
        rows_add(encoder, &encoder->locations, key, &stack->locations[stack->n_locations++]);
    if (location)
        location->lines = NEW_LIST(encoder, lines);
    return location;
}

static void fill_stack(struct encoder *encoder, Otlp__Stack *stack, stack_id id)
{
    const struct catalog *catalog = encoder->batch->catalog;
    struct stack source = catalog_stack(catalog, id);
    stack->locations = messages_array(&encoder->pool, source.depth + 1, sizeof(int32_t));
    Otlp__Location *location = NULL;
    bool continues = false;
    for (struct frame_cursor frame = {0}; catalog_next_frame(catalog, id, &frame);
         continues = frame.is_inlined) {
        if (!continues)
            location = push_location(encoder, stack, frame.location,
                                     catalog_naming_of(catalog, frame.location).frame_count);
        if (!location)
            continue;
        set_place(encoder, location, frame.location);
        add_line(encoder, location, frame.function, frame.file, frame.line);
    }
    if (source.depth && !source.truncated)
        return;
    location = push_location(encoder, stack, source.depth ? TRUNCATED_KEY : UNKNOWN_KEY, 1);
    if (location)
        add_line(encoder, location, source.depth ? "[truncated]" : "[unknown]", "", 0);
}

static Otlp__Sample *new_sample(struct encoder *encoder, const struct profile_sample *source, int64_t value)
{
    Otlp__Sample *sample = NEW_MESSAGE(encoder, sample);
    Otlp__Stack *stack = rows_add(encoder, &encoder->stacks, source->stack, &sample->stack);
    if (stack)
        fill_stack(encoder, stack, source->stack);
    sample->n_attributes = add_attribute(encoder, &sample->attributes, 0, LABEL_STEP,
                                         catalog_string(encoder->batch->catalog, source->step));
    sample->values = messages_keep(&encoder->pool, xmemdup(&value, sizeof(value)));
    sample->n_values = 1;
    return sample;
}

static Otlp__ValueType *new_type(struct encoder *encoder, struct pprof_type source)
{
    Otlp__ValueType *type = NEW_MESSAGE(encoder, value_type);
    type->type = string_index(encoder, source.name);
    type->unit = string_index(encoder, source.unit);
    return type;
}

/*
 * OTLP has no name for a profile, so Pyroscope derives one from its types (pkg/ingester/otlp/convert.go).
 * It knows two forms, those of OpenTelemetry's own profiler: a count of samples with a period of CPU time
 * is process_cpu, and off_cpu with no period is off_cpu. Any other is named after its period's type.
 */
struct types {
    struct pprof_type sample, period; /* the period may have no name */
    double unit;                      /* how much of our value makes one of the sample type's */
};

static struct types types_of(const struct profile *profile, size_t value_index)
{
    const struct profile_format *format = &profile_formats[profile->kind];
    if (profile->kind == PROFILE_CPU)
        return (struct types){{"samples", "count"}, format->period, (double)profile->period};
    if (profile->kind == PROFILE_OFF_CPU)
        return (struct types){format->values[value_index], .unit = 1};
    return (struct types){format->values[value_index], {format->pyroscope_name, format->period.unit}, 1};
}

/* An OTLP profile has one sample type, so ours becomes one for each of its values. */
static void add_profile(struct encoder *encoder, Otlp__Group *group, const struct profile *source,
                        size_t value_index)
{
    struct types types = types_of(source, value_index);
    Otlp__Profile *profile = NEW_MESSAGE(encoder, profile);
    profile->samples = NEW_LIST(encoder, source->samples.count);
    vector_for_each(sample, &source->samples) {
        int64_t value = llround(sample->values[value_index] / types.unit);
        if (value)
            profile->samples[profile->n_samples++] = new_sample(encoder, sample, value);
    }
    if (!profile->n_samples)
        return;
    profile->sample_type = new_type(encoder, types.sample);
    if (types.period.name) {
        profile->period_type = new_type(encoder, types.period);
        profile->period = source->period;
    }
    profile->start_epoch_ns = encoder->batch->start_epoch_ns;
    profile->duration_ns = encoder->batch->duration_ns;
    profile->id = (ProtobufCBinaryData){16, messages_array(&encoder->pool, 16, 1)};
    if (getrandom(profile->id.data, profile->id.len, GRND_INSECURE) < 0)
        profile->id.len = 0; /* it is optional, and all zeros would be invalid */
    AUTO_FREE char *caveat = profile_caveat(encoder->batch, source);
    AUTO_FREE char *note = profile_note(source, value_index, 1);
    size_t count = add_attribute(encoder, &profile->attributes, 0, "heapstep.caveat", caveat);
    profile->n_attributes = add_attribute(encoder, &profile->attributes, count, "heapstep.note", note);
    group->profiles[group->n_profiles++] = profile;
}

static const char *conventional_name(const char *name)
{
    static const char *const names[][2] = {
        {LABEL_HOST, "host.name"},         {LABEL_SERVICE, "service.name"},
        {LABEL_UNIT, "systemd.unit.name"}, {LABEL_PROCESS, "process.executable.name"},
        {LABEL_CONTAINER, "container.id"}, {LABEL_POD, "k8s.pod.uid"}};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        if (strcmp(name, names[i][0]) == 0)
            return names[i][1];
    return name;
}

/* The profiles all have the same labels. */
static Otlp__Source *new_source(struct encoder *encoder, const struct profile *profiles, size_t count)
{
    Otlp__Source *source = NEW_MESSAGE(encoder, source);
    Otlp__Resource *resource = source->resource = NEW_MESSAGE(encoder, resource);
    resource->labels = NEW_LIST(encoder, profiles->labels->list.count);
    vector_for_each(pair, &profiles->labels->list) {
        Otlp__Label *label = resource->labels[resource->n_labels++] = NEW_MESSAGE(encoder, label);
        label->name = (char *)conventional_name(pair->name);
        label->value = new_value(encoder, pair->value);
    }
    source->groups = NEW_LIST(encoder, 1);
    Otlp__Group *group = source->groups[source->n_groups++] = NEW_MESSAGE(encoder, group);
    group->producer = NEW_MESSAGE(encoder, producer);
    group->producer->name = "heapstep-agent";
    group->producer->version = HEAPSTEP_VERSION;
    group->profiles = NEW_LIST(encoder, count * PROFILE_MAX_VALUES);
    for (const struct profile *profile = profiles; profile < profiles + count; profile++)
        for (size_t i = 0; i < profile_value_count(profile); i++)
            add_profile(encoder, group, profile, i);
    return source;
}

static Otlp__Dictionary *new_dictionary(struct encoder *encoder)
{
    Otlp__Dictionary *dictionary = NEW_MESSAGE(encoder, dictionary);
#define SET_TABLE(name)                                                                                      \
    (dictionary->name = (void *)encoder->name.messages.items,                                                \
     dictionary->n_##name = encoder->name.messages.count)
    SET_TABLE(mappings);
    SET_TABLE(locations);
    SET_TABLE(functions);
    SET_TABLE(links);
    SET_TABLE(attributes);
    SET_TABLE(stacks);
    dictionary->strings = NEW_LIST(encoder, encoder->strings.entries.count);
    vector_for_each(entry, &encoder->strings.entries)
        dictionary->strings[dictionary->n_strings++] =
            messages_keep(&encoder->pool, text_valid_utf8(entry->bytes));
    return dictionary;
}

int encode_otlp(const struct batch *batch, const struct profile *profiles, size_t count, struct encoded *out)
{
    AUTO(encoder_deinit) struct encoder encoder = {0};
    encoder_init(&encoder, batch);
    Otlp__Request request = OTLP__REQUEST__INIT;
    request.sources = NEW_LIST(&encoder, count);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && profiles[end].labels == profiles[first].labels)
            end++;
        Otlp__Source *source = new_source(&encoder, profiles + first, end - first);
        if (source->groups[0]->n_profiles)
            request.sources[request.n_sources++] = source;
    }
    request.dictionary = new_dictionary(&encoder);
    return otlp_request_pack(&request, out);
}
