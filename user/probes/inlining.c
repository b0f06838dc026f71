/* Calls of a step's function that never reach its symbol, because the compiler copied it into the caller. */
#include "binary/callers.h"
#include "probes/step_review.h"

enum {
    MAX_UNPROBED_WARNINGS = 4 /* a glob may name any number of small functions that have no symbol */
};

static const char *advice_for(const char *linked_name)
{
    return symbol_is_rust(linked_name) ? "Mark it #[inline(never)] and rebuild, which costs a call each "
                                         "time, or make a step of a caller."
                                       : "Mark it __attribute__((noinline)) and rebuild, which costs a call "
                                         "each time, or make a step of "
                                         "a caller.";
}

static char *caller_at(struct binary *binary, uint64_t address)
{
    const struct symbol *caller = address ? binary_function_at(binary, address) : NULL;
    return caller ? symbol_variant_function(caller->name) : xstrdup("a caller");
}

static void warn_of_some_calls(struct step_review *review, const struct match *match, const char *verb,
                               uint64_t inlined_in)
{
    AUTO_FREE char *caller = caller_at(review->planner.binary, inlined_in);
    step_review_warn(
        review, match->name, false,
        "%s %s inlined into %s in %s. Inlined calls are not seen, so its steps may be too few. %s",
        match->name, verb, caller, binary_path(review->planner.binary), advice_for(match->symbol->name));
}

static const struct match *find_match(const struct step_review *review, const struct dwarf_function *function,
                                      bool is_named)
{
    vector_for_each(match, &review->found)
        if (!match->is_piece && strcmp(match->name, function->name) == 0)
            return match;
    /* gcc and the demangler spell some template arguments differently. */
    vector_for_each(match, &review->found)
        if (!match->is_piece && is_named && match->symbol->address == function->address)
            return match;
    return NULL;
}

/* Returns whether it may be one of the probed functions. */
static bool review_unscoped(struct step_review *review, const struct dwarf_function *function)
{
    AUTO_FREE char *ending = xasprintf("::%s", function->name);
    bool may_be_probed = false;
    vector_for_each(match, &review->found) {
        if (match->is_piece || !text_ends_with(match->name, ending))
            continue;
        may_be_probed = true;
        step_review_warn(
            review, match->name, false,
            "A function named %s is inlined in %s, which has only line tables. If that is %s, its "
            "steps may be too few. Rebuild with full debug information to tell.",
            function->name, binary_path(review->planner.binary), match->name);
    }
    return may_be_probed;
}

/* Whether the step is meant for a function that has no symbol in this file. */
static bool is_meant(const struct step_review *review, const struct dwarf_function *function)
{
    /* Such are the wrappers of _FORTIFY_SOURCE, which call the real function of their name. */
    if (function->is_artificial)
        return false;
    /* A library's private helper may have the name of the program's function by chance. */
    return function->is_external || review->found.count || review->spec->pattern.library ||
           !*binary_soname(review->planner.binary);
}

static void warn_of_all_calls(struct step_review *review, const struct dwarf_function *function,
                              size_t others)
{
    AUTO_FREE char *caller = caller_at(review->planner.binary, function->inlined_in);
    AUTO_FREE char *more = others ? xasprintf(" So are %zu more that the step names.", others) : xstrdup("");
    step_review_warn(review, function->name, false,
                     "%s is only inlined in %s, as into %s, so its calls there cannot be probed.%s %s",
                     function->name, binary_path(review->planner.binary), caller, more,
                     advice_for(function->linked_name));
}

static void review_debug_information(struct step_review *review)
{
    VECTOR(const struct dwarf_function *) unprobed = {0};
    vector_for_each(function, review->functions) {
        if (!function->is_inlined)
            continue;
        bool is_named = pattern_names(&review->spec->pattern, function->linked_name, function->name);
        const struct match *match = find_match(review, function, is_named);
        if (match && (!function->is_artificial || function->has_code || strstr(function->name, "::")))
            warn_of_some_calls(review, match, "is", function->inlined_in);
        else if (!(function->lacks_scopes && review_unscoped(review, function)) && is_named &&
                 is_meant(review, function))
            vector_push(&unprobed, function);
    }
    for (size_t i = 0; i < MIN(unprobed.count, MAX_UNPROBED_WARNINGS); i++)
        warn_of_all_calls(review, unprobed.items[i],
                          i + 1 == MAX_UNPROBED_WARNINGS ? unprobed.count - i - 1 : 0);
    vector_free(&unprobed);
}

/* gcc splits off the rest of a function in order to inline its start. That shows without debug information.
 */
static void review_part(struct step_review *review, const struct match *match, const struct symbol *part)
{
    struct binary *binary = review->planner.binary;
    call_sites sites = {0};
    bool are_all_known = callers_find(binary, part, &sites);
    vector_for_each(site, &sites) {
        AUTO_FREE char *caller = caller_at(binary, *site);
        if (strcmp(caller, match->name) != 0)
            warn_of_some_calls(review, match, "is partly", *site);
    }
    if (!are_all_known)
        warn_of_some_calls(review, match, "seems to be partly", 0);
    vector_free(&sites);
}

static void review_parts(struct step_review *review)
{
    if (!review->found.count)
        return;
    AUTO(symbol_list_free) symbol_list parts = binary_symbols_with(review->planner.binary, ".part.");
    vector_for_each(part, &parts) {
        size_t length;
        if (symbol_variant_of((*part)->name, &length) != VARIANT_PART)
            continue;
        vector_for_each(match, &review->found) {
            const char *name = match->symbol->name;
            if (!match->is_piece && strncmp(name, (*part)->name, length) == 0 &&
                (!name[length] || name[length] == '.') && !step_review_describe(review, match->symbol))
                review_part(review, match, *part);
        }
    }
}

void inlining_review(struct step_review *review)
{
    review_debug_information(review);
    review_parts(review);
}
