#include "probes/spec.h"

#include "binary/placement.h"
#include "runtimes/interpreter.h"

static bool skip_prefix(const char **text, const char *prefix)
{
    if (!text_starts_with(*text, prefix) || (*text)[strlen(prefix)] == ':')
        return false;
    *text += strlen(prefix);
    return true;
}

/* [LIB:]PROVIDER:BEGIN..END */
static int parse_usdt_pair(const char *text, struct step_spec *spec)
{
    const char *last = strrchr(text, ':');
    const char *first = last ? memrchr(text, ':', (size_t)(last - text)) : NULL;
    const char *provider = first ? first + 1 : text;
    const char *dots = last ? strstr(last, "..") : NULL;
    if (!dots || first == text || provider == last || dots == last + 1 || !dots[2])
        return fail(-EINVAL, "a USDT step needs a provider and two probes, as in "
                             "usdt:postgresql:query__start..query__done");
    spec->pattern.library = first ? pattern_parse_library(text, (size_t)(first - text)) : NULL;
    spec->provider = xstrndup(provider, (size_t)(last - provider));
    spec->begin = xstrndup(last + 1, (size_t)(dots - last - 1));
    spec->end = xstrdup(dots + 2);
    return 0;
}

int step_spec_parse(const char *text, struct step_spec *spec)
{
    *spec = (struct step_spec){0};
    const char *rest = text;
    if (skip_prefix(&rest, "uretprobe:") || skip_prefix(&rest, "kprobe:") ||
        skip_prefix(&rest, "tracepoint:"))
        return fail(-EINVAL,
                    "a step is FUNC, LIB:FUNC, uprobe:LIB:FUNC, py:NAME or usdt:PROVIDER:BEGIN..END");
    registry_for_each(type, interpreters)
        if (!spec->interpreter && skip_prefix(&rest, (*type)->step_prefix))
            spec->interpreter = *type;
    if (spec->interpreter) {
        TRY(spec->interpreter->check_step(rest));
        spec->interpreted_name = xstrdup(rest);
    } else if (skip_prefix(&rest, "usdt:")) {
        TRY(parse_usdt_pair(rest, spec));
    } else {
        skip_prefix(&rest, "uprobe:");
        TRY(pattern_parse(rest, &spec->pattern));
    }
    spec->option = xasprintf("--step %s", text);
    return 0;
}

void step_spec_deinit(struct step_spec *spec)
{
    free(spec->option);
    pattern_deinit(&spec->pattern);
    free(spec->provider);
    free(spec->begin);
    free(spec->end);
    free(spec->interpreted_name);
}

/* Each role starts from the arguments of the C function of its name. */
static int parse_role(const char **text, struct allocator_signature *signature)
{
    struct expression *places = signature->places;
    if (skip_prefix(text, "malloc:")) {
        places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(0);
    } else if (skip_prefix(text, "calloc:")) {
        places[ALLOC_COUNT] = EXPRESSION_ARGUMENT(0);
        places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(1);
    } else if (skip_prefix(text, "realloc:")) {
        places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(0);
        places[ALLOC_SIZE] = EXPRESSION_ARGUMENT(1);
    } else if (skip_prefix(text, "free:")) {
        places[ALLOC_OLD_POINTER] = EXPRESSION_ARGUMENT(0);
        signature->is_free = true;
    } else {
        return fail(-EINVAL,
                    "start with the function's role, which is malloc, calloc, realloc or free, as in "
                    "malloc:arena_alloc,size=arg1 or free:zfree");
    }
    return 0;
}

static int parse_place(const char *name, const char *value, struct allocator_signature *signature)
{
    static const char *const names[ALLOC_PLACE_COUNT] = {[ALLOC_SIZE] = "size",
                                                         [ALLOC_COUNT] = "count",
                                                         [ALLOC_OLD_POINTER] = "ptr",
                                                         [ALLOC_OUT_POINTER] = "out"};
    size_t place = 0;
    while (place < ARRAY_SIZE(names) && strcmp(name, names[place]) != 0)
        place++;
    if (place == ARRAY_SIZE(names))
        return fail(-EINVAL,
                    "'%s' is not a place; the places are size, count, ptr and out, and domain=NAME names the "
                    "allocator",
                    name);
    if (signature->is_free && place != ALLOC_OLD_POINTER)
        return fail(-EINVAL, "a free takes only ptr, not %s", name);

    struct expression *expression = &signature->places[place];
    TRY(expression_parse(value, expression));
    if (expression->path.is_string)
        return fail(-EINVAL, "%s is a number or an address, so it cannot be str(...)", name);
    if (expression->argument >= PLACEMENT_MAX_ARGUMENTS)
        return fail(-EINVAL, "only arg0 to arg%d of a function can be read", PLACEMENT_MAX_ARGUMENTS - 1);
    return 0;
}

/* Cuts `,NAME=VALUE` off the end. Other commas belong to the function's template arguments. */
static bool cut_last_place(char *text, char **name, char **value)
{
    char *comma = strrchr(text, ',');
    char *equals = comma ? strchr(comma, '=') : NULL;
    if (!equals || strchr(comma, '>'))
        return false;
    *comma = *equals = '\0';
    *name = comma + 1 + strspn(comma + 1, " ");
    *value = equals + 1;
    return true;
}

int allocator_spec_parse(const char *text, struct allocator_spec *spec)
{
    *spec = (struct allocator_spec){0};
    const char *rest = text;
    TRY(parse_role(&rest, &spec->signature));
    AUTO_FREE char *function = xstrdup(rest);
    const char *domain = NULL;
    for (char *name, *value; cut_last_place(function, &name, &value);) {
        if (strcmp(name, "domain") == 0)
            domain = value;
        else
            TRY(parse_place(name, value, &spec->signature));
    }
    if (domain && !*domain)
        return fail(-EINVAL, "a domain needs a name, as in domain=arena");
    TRY(pattern_parse(function, &spec->pattern));
    spec->domain = domain ? xstrdup(domain) : NULL;
    spec->option = xasprintf("--allocator %s", text);
    return 0;
}

void allocator_spec_deinit(struct allocator_spec *spec)
{
    free(spec->domain);
    free(spec->option);
    pattern_deinit(&spec->pattern);
}
