#include "agent/labels.h"

#include <ctype.h>

#include "base/text.h"

void labels_free(struct labels *labels)
{
    vector_for_each(label, &labels->list) {
        free(label->name);
        free(label->value);
    }
    vector_free(&labels->list);
}

static struct label *find(const struct labels *labels, const char *name)
{
    vector_for_each(label, &labels->list)
        if (strcmp(label->name, name) == 0)
            return label;
    return NULL;
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct label *)left)->name, ((const struct label *)right)->name);
}

void labels_set(struct labels *labels, const char *name, const char *value)
{
    if (!*value)
        return;
    struct label *label = find(labels, name);
    if (!label) {
        label = vector_add(&labels->list);
        label->name = xstrdup(name);
    }
    free(label->value);
    label->value = text_valid_utf8(value);
    vector_sort(&labels->list, compare_names);
}

void labels_merge(struct labels *labels, const struct labels *more)
{
    vector_for_each(label, &more->list)
        labels_set(labels, label->name, label->value);
}

const char *labels_get(const struct labels *labels, const char *name)
{
    const struct label *label = find(labels, name);
    return label ? label->value : NULL;
}

bool labels_equal(const struct labels *left, const struct labels *right)
{
    vector_for_each(label, &left->list) {
        const char *other = labels_get(right, label->name);
        if (!other || strcmp(other, label->value) != 0)
            return false;
    }
    return left->list.count == right->list.count;
}

int labels_check_name(const char *name)
{
    static const char *const own[] = {LABEL_HOST,      LABEL_SERVICE, LABEL_PROCESS, LABEL_UNIT,
                                      LABEL_CONTAINER, LABEL_POD,     LABEL_STEP};
    bool valid = isalpha((unsigned char)*name) && strlen(name) <= 128;
    for (const char *at = name; *at; at++)
        valid &= isalnum((unsigned char)*at) || *at == '_';
    if (!valid)
        return fail(-EINVAL, "'%s' is not a label's name; use a letter, then letters, digits and _", name);
    for (size_t i = 0; i < ARRAY_SIZE(own); i++)
        if (strcmp(name, own[i]) == 0)
            return fail(-EINVAL, "the agent sets the label '%s' itself; choose another name", name);
    return 0;
}
