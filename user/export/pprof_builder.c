#include "export/pprof_builder.h"

#include <string.h>

#include "base/gzip.h"
#include "base/interner.h"
#include "base/text.h"
#include "export/messages.h"
#include "pprof.pb-c.h"

struct label_key {
    int64_t key, text, number;
};

struct sample_key {
    int64_t stack;
    struct label_key labels[];
};

struct function_key {
    int64_t name, file;
};

struct pprof_builder {
    const struct catalog *catalog;
    Pprof__Profile header;
    Pprof__ValueType period_type;
    VECTOR(Pprof__ValueType) sample_types;
    VECTOR(int64_t) comments;
    struct interner raw_strings; /* made printable only at the end, once each */
    struct interner samples;     /* of struct sample_key */
    VECTOR(int64_t) values;      /* a row for each sample */
};

/* The message being put together, and what it points to. */
struct encoding {
    struct pprof_builder *builder;
    struct messages pool;
    VECTOR(Pprof__Location *) locations;
    VECTOR(Pprof__Mapping *) mappings;
    struct interner functions; /* of struct function_key */
    struct table location_ids; /* by the catalog's id, or by one of the keys below */
    struct table module_mappings;
};

#define UNKNOWN_LOCATION (UINT64_C(1) << 32)
#define TRUNCATED_LOCATION (UNKNOWN_LOCATION + 1)

static int64_t string_index(struct pprof_builder *builder, const char *text)
{
    return text ? interner_add(&builder->raw_strings, text, strlen(text)) : 0;
}

static Pprof__ValueType value_type(struct pprof_builder *builder, struct pprof_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.type = string_index(builder, type.name);
    message.unit = string_index(builder, type.unit);
    return message;
}

struct pprof_builder *pprof_builder_create(const struct catalog *catalog, const struct pprof_header *header)
{
    struct pprof_builder *builder = NEW(struct pprof_builder);
    builder->catalog = catalog;
    string_index(builder, "");
    for (size_t i = 0; i < header->sample_type_count; i++)
        vector_push(&builder->sample_types, value_type(builder, header->sample_types[i]));
    builder->period_type = value_type(builder, header->period_type);
    pprof__profile__init(&builder->header);
    builder->header.period_type = header->period_type.name ? &builder->period_type : NULL;
    builder->header.period = header->period;
    builder->header.default_sample_type = string_index(builder, header->default_sample_type);
    builder->header.start_epoch_ns = (int64_t)header->start_epoch_ns;
    builder->header.duration_ns = (int64_t)header->duration_ns;
    return builder;
}

void pprof_builder_destroy(struct pprof_builder *builder)
{
    if (!builder)
        return;
    vector_free(&builder->sample_types);
    vector_free(&builder->comments);
    vector_free(&builder->values);
    interner_free(&builder->raw_strings);
    interner_free(&builder->samples);
    free(builder);
}

static bool all_zero(const int64_t *values, size_t count)
{
    while (count && !values[count - 1])
        count--;
    return !count;
}

void pprof_builder_add(struct pprof_builder *builder, stack_id stack, const int64_t *values,
                       const struct pprof_label *labels, size_t label_count)
{
    size_t width = builder->sample_types.count, kept = 0;
    if (all_zero(values, width))
        return;
    AUTO_FREE struct sample_key *key = xcalloc(1, sizeof(*key) + label_count * sizeof(key->labels[0]));
    key->stack = stack;
    for (const struct pprof_label *label = labels; label_count--; label++) {
        if (!label->text || *label->text)
            key->labels[kept++] =
                (struct label_key){string_index(builder, label->key), string_index(builder, label->text),
                                   label->text ? 0 : label->number};
    }
    size_t row = interner_add(&builder->samples, key, sizeof(*key) + kept * sizeof(key->labels[0]));
    while (builder->values.count < (row + 1) * width)
        vector_push(&builder->values, 0);
    for (size_t i = 0; i < width; i++) {
        int64_t *sum = &builder->values.items[row * width + i];
        if (__builtin_add_overflow(*sum, values[i], sum))
            *sum = values[i] < 0 ? INT64_MIN : INT64_MAX;
    }
}

void pprof_builder_add_comment(struct pprof_builder *builder, const char *text)
{
    vector_push(&builder->comments, string_index(builder, text));
}

size_t pprof_builder_sample_count(const struct pprof_builder *builder)
{
    return builder->samples.entries.count;
}

static void encoding_deinit(struct encoding *encoding)
{
    messages_deinit(&encoding->pool);
    vector_free(&encoding->locations);
    vector_free(&encoding->mappings);
    interner_free(&encoding->functions);
    table_free(&encoding->location_ids);
    table_free(&encoding->module_mappings);
}

/* Addresses are the file's own, so each file is mapped at 0, and profiles of several runs merge. */
static Pprof__Mapping *mapping_of(struct encoding *encoding, module_id id)
{
    Pprof__Mapping *mapping = table_find_pointer(&encoding->module_mappings, id);
    if (mapping)
        return mapping;
    const struct catalog *catalog = encoding->builder->catalog;
    const struct module *module = catalog_module(catalog, id);
    mapping = messages_new(&encoding->pool, &pprof__mapping__descriptor);
    mapping->id = encoding->mappings.count + 1;
    mapping->path = string_index(encoding->builder, catalog_string(catalog, module->path));
    mapping->build_id = string_index(encoding->builder, catalog_string(catalog, module->build_id));
    mapping->has_functions = true;
    vector_push(&encoding->mappings, mapping);
    table_set_pointer(&encoding->module_mappings, id, mapping);
    return mapping;
}

static Pprof__Line *new_line(struct encoding *encoding, const char *function, const char *file,
                             uint32_t number)
{
    struct function_key key = {string_index(encoding->builder, function),
                               string_index(encoding->builder, file)};
    Pprof__Line *line = messages_new(&encoding->pool, &pprof__line__descriptor);
    line->function_id = interner_add(&encoding->functions, &key, sizeof(key)) + 1;
    line->line = number;
    return line;
}

/* Returns the location to fill in, or NULL if it was made before. */
static Pprof__Location *use_location(struct encoding *encoding, Pprof__Sample *sample, uint64_t key,
                                     size_t most_lines)
{
    bool added;
    uint64_t *id = table_insert(&encoding->location_ids, key, &added);
    Pprof__Location *location = NULL;
    if (added) {
        location = messages_new(&encoding->pool, &pprof__location__descriptor);
        location->lines = messages_array(&encoding->pool, most_lines, sizeof(Pprof__Line *));
        vector_push(&encoding->locations, location);
        *id = location->id = encoding->locations.count;
    }
    sample->location_ids[sample->n_location_ids++] = *id;
    return location;
}

static void add_marker(struct encoding *encoding, Pprof__Sample *sample, uint64_t key, const char *name)
{
    Pprof__Location *location = use_location(encoding, sample, key, 1);
    if (location)
        location->lines[location->n_lines++] = new_line(encoding, name, "", 0);
}

static void add_frame(struct encoding *encoding, Pprof__Location *location, const struct frame_cursor *frame)
{
    const struct location *place = catalog_location(encoding->builder->catalog, frame->location);
    location->lines[location->n_lines++] = new_line(encoding, frame->function, frame->file, frame->line);
    location->address = place->address;
    if (!place->module)
        return;
    Pprof__Mapping *mapping = mapping_of(encoding, place->module);
    location->mapping_id = mapping->id;
    mapping->memory_limit = MAX(mapping->memory_limit, (place->address | 0xfff) + 1);
    mapping->has_files |= *frame->file != 0;
    mapping->has_lines |= frame->line != 0;
    mapping->has_inlined_frames = mapping->has_lines;
}

static void add_stack(struct encoding *encoding, Pprof__Sample *sample, stack_id id)
{
    const struct catalog *catalog = encoding->builder->catalog;
    struct stack stack = catalog_stack(catalog, id);
    sample->location_ids = messages_array(&encoding->pool, stack.depth + 1, sizeof(uint64_t));
    Pprof__Location *location = NULL;
    bool starts_location = true;
    for (struct frame_cursor frame = {0}; catalog_next_frame(catalog, id, &frame);) {
        if (starts_location)
            location = use_location(encoding, sample, frame.location,
                                    MAX(catalog_naming_of(catalog, frame.location).frame_count, 1));
        if (location)
            add_frame(encoding, location, &frame);
        starts_location = !frame.is_inlined;
    }
    if (!stack.depth)
        add_marker(encoding, sample, UNKNOWN_LOCATION, "[unknown]");
    else if (stack.truncated)
        add_marker(encoding, sample, TRUNCATED_LOCATION, "[truncated]");
}

static Pprof__Sample *new_sample(struct encoding *encoding, size_t row)
{
    const struct pprof_builder *builder = encoding->builder;
    const struct interned *entry = &builder->samples.entries.items[row];
    const struct sample_key *key = entry->bytes;
    Pprof__Sample *sample = messages_new(&encoding->pool, &pprof__sample__descriptor);
    sample->n_values = builder->sample_types.count;
    sample->values = &builder->values.items[row * sample->n_values];
    sample->n_labels = (entry->size - sizeof(*key)) / sizeof(key->labels[0]);
    sample->labels = messages_array(&encoding->pool, sample->n_labels, sizeof(Pprof__Label *));
    for (size_t i = 0; i < sample->n_labels; i++) {
        Pprof__Label *label = sample->labels[i] = messages_new(&encoding->pool, &pprof__label__descriptor);
        label->key = key->labels[i].key;
        label->text = key->labels[i].text;
        label->number = key->labels[i].number;
    }
    add_stack(encoding, sample, (stack_id)key->stack);
    return sample;
}

static void put_program_first(struct encoding *encoding)
{
    vector_for_each(mapping, &encoding->mappings) {
        const char *name = basename(encoding->builder->raw_strings.entries.items[(*mapping)->path].bytes);
        if (*name == '[' || text_ends_with(name, ".so") || strstr(name, ".so."))
            continue;
        Pprof__Mapping *program = *mapping;
        *mapping = encoding->mappings.items[0];
        encoding->mappings.items[0] = program;
        return;
    }
}

static void fill_functions(struct encoding *encoding, Pprof__Profile *profile)
{
    profile->functions =
        messages_array(&encoding->pool, encoding->functions.entries.count, sizeof(Pprof__Function *));
    vector_for_each(entry, &encoding->functions.entries) {
        const struct function_key *key = entry->bytes;
        Pprof__Function *function = messages_new(&encoding->pool, &pprof__function__descriptor);
        profile->functions[profile->n_functions++] = function;
        function->id = profile->n_functions;
        function->name = key->name;
        function->file = key->file;
    }
}

static void fill_profile(struct encoding *encoding, Pprof__Profile *profile)
{
    struct pprof_builder *builder = encoding->builder;
    profile->sample_types =
        messages_array(&encoding->pool, builder->sample_types.count, sizeof(Pprof__ValueType *));
    vector_for_each(type, &builder->sample_types)
        profile->sample_types[profile->n_sample_types++] = type;
    profile->n_samples = pprof_builder_sample_count(builder);
    profile->samples = messages_array(&encoding->pool, profile->n_samples, sizeof(Pprof__Sample *));
    for (size_t row = 0; row < profile->n_samples; row++)
        profile->samples[row] = new_sample(encoding, row);
    put_program_first(encoding);
    profile->mappings = encoding->mappings.items;
    profile->n_mappings = encoding->mappings.count;
    profile->locations = encoding->locations.items;
    profile->n_locations = encoding->locations.count;
    profile->comments = builder->comments.items;
    profile->n_comments = builder->comments.count;
    fill_functions(encoding, profile);
    /* pprof prints names to the terminal as they are. */
    profile->strings = messages_array(&encoding->pool, builder->raw_strings.entries.count, sizeof(char *));
    vector_for_each(entry, &builder->raw_strings.entries)
        profile->strings[profile->n_strings++] = messages_keep(&encoding->pool, text_printable(entry->bytes));
}

int pprof_builder_finish(struct pprof_builder *builder, uint8_t **bytes, size_t *size)
{
    AUTO(encoding_deinit)
    struct encoding encoding = {
        .builder = builder, .location_ids = TABLE_OF(uint64_t), .module_mappings = TABLE_OF(void *)};
    Pprof__Profile profile = builder->header;
    fill_profile(&encoding, &profile);
    uint8_t *plain = messages_array(&encoding.pool, pprof__profile__get_packed_size(&profile), 1);
    return gzip_compress(plain, pprof__profile__pack(&profile, plain), bytes, size);
}
