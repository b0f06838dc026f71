#include "track/step_kinds.h"

#include "base/table.h"

enum {
    KINDS_MAX = 1 + MAX_STEP_KINDS /* with NO_STEP_NAME */
};

struct step_kinds {
    const struct event_stream *stream;
    VECTOR(struct tracked_kind *) list;
    struct table by_name;
    struct tracked_kind *overflow; /* NULL until it is needed */
};

static struct tracked_kind *add_kind(struct step_kinds *kinds, const char *name, string_id name_id)
{
    struct tracked_kind *kind = NEW(struct tracked_kind);
    *kind = (struct tracked_kind){.name = name,
                                  .name_id = name_id,
                                  .index = (uint32_t)kinds->list.count,
                                  .selected = filter_selects_step(kinds->stream->filter, name)};
    vector_push(&kinds->list, kind);
    return kind;
}

struct step_kinds *step_kinds_create(const struct event_stream *stream)
{
    struct step_kinds *kinds = NEW(struct step_kinds);
    kinds->stream = stream;
    kinds->by_name = TABLE_OF(void *);
    add_kind(kinds, NO_STEP_NAME, 0);
    return kinds;
}

void step_kinds_destroy(struct step_kinds *kinds)
{
    if (!kinds)
        return;
    vector_for_each(kind, &kinds->list)
        free(*kind);
    vector_free(&kinds->list);
    table_free(&kinds->by_name);
    free(kinds);
}

struct tracked_kind *step_kinds_named(struct step_kinds *kinds, string_id name)
{
    struct tracked_kind *kind = table_find_pointer(&kinds->by_name, name);
    if (kind)
        return kind;
    const char *text = catalog_string(kinds->stream->catalog, name);
    if (kinds->list.count >= KINDS_MAX || strcmp(text, OVERFLOW_STEP_NAME) == 0) {
        if (!kinds->overflow)
            kinds->overflow = add_kind(kinds, OVERFLOW_STEP_NAME, 0);
        return kinds->overflow;
    }
    kind = add_kind(kinds, text, name);
    table_set_pointer(&kinds->by_name, name, kind);
    return kind;
}

struct tracked_kind *step_kinds_at(const struct step_kinds *kinds, uint32_t index)
{
    return index < kinds->list.count ? kinds->list.items[index] : NULL;
}
