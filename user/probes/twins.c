/*
 * Functions that came out as the same code and were folded into one, so that a probe on either sees the calls
 * of both. The linker's --icf and LLVM give the one copy both names. So does gcc's -fipa-icf, or it makes one
 * function a jump to the other. An alias, which is a second name for one function, looks much the same.
 */
#include "probes/step_review.h"

enum {
    MAX_NAMES_EACH = 64, /* at one address */
    LONGEST_JUMPER = 16
};

static bool has_same_name(const struct match *match, const struct symbol *other)
{
    AUTO_FREE char *own = symbol_variant_function(match->symbol->name),
                   *name = symbol_variant_function(other->name);
    return strcmp(own, name) == 0;
}

/* Adds each name at the address of `first`. Either those jump, or `jumper` does, or neither. */
static void add_names_at(struct step_review *review, const struct match *match, const struct symbol *first,
                         bool is_jumping, const struct symbol *jumper)
{
    const struct symbol *other = first;
    for (int i = 0; other && i < MAX_NAMES_EACH;
         i++, other = binary_next_alias(review->planner.binary, other))
        if (other->is_function && !other->is_old_version && !has_same_name(match, other))
            vector_push(&review->candidates,
                        (struct twin_candidate){match, other, is_jumping ? other : jumper});
}

static const struct symbol *destination_of(struct binary *binary, const struct symbol *symbol)
{
    uint64_t target;
    if (!symbol->is_function || !symbol->size || symbol->size > LONGEST_JUMPER ||
        !placement_is_thunk(binary, symbol, &target))
        return NULL;
    const struct symbol *destination = binary_function_at(binary, target);
    return destination && destination->address == target ? destination : NULL;
}

void twins_find_candidates(struct step_review *review)
{
    struct binary *binary = review->planner.binary;
    vector_for_each(match, &review->found) {
        const struct symbol *first = binary_function_at(binary, match->symbol->address);
        if (first && first->address == match->symbol->address && !match->symbol->is_ifunc)
            add_names_at(review, match, first, false, NULL);
    }
    /* Only debug information tells gcc's jump from a wrapper in the source. */
    if (!review->found.count || !dwarf_functions_are_described(binary))
        return;
    size_t count;
    const struct symbol *symbols = binary_symbols(binary, &count);
    for (size_t i = 0; i < count; i++) {
        bool is_first = i == 0 || symbols[i - 1].address != symbols[i].address;
        const struct symbol *destination = is_first ? destination_of(binary, &symbols[i]) : NULL;
        for (size_t j = 0; destination && j < review->found.count; j++) {
            const struct match *match = &review->found.items[j];
            if (match->symbol->address == destination->address)
                add_names_at(review, match, &symbols[i], true, NULL);
            else if (match->symbol->address == symbols[i].address)
                add_names_at(review, match, destination, false, match->symbol);
        }
    }
}

/* Rust has no aliases, and those of C++, such as a constructor's variants, demangle alike. */
bool twins_need_debug_information(const struct twin_candidate *candidate)
{
    const char *own = candidate->match->symbol->name, *other = candidate->other->name;
    return candidate->jumper || !(symbol_is_rust(own) || symbol_is_rust(other) ||
                                  (symbol_is_mangled(own) && symbol_is_mangled(other)));
}

/* gcc describes the function that it has made a jump, but gives it no code. */
static bool is_folded_jump(const struct step_review *review, const struct twin_candidate *candidate)
{
    const struct dwarf_function *function = step_review_describe(review, candidate->jumper);
    if (!function || function->has_code)
        return false;
    /* It may instead have been folded with a real wrapper, whose code this is. */
    vector_for_each(other, &review->candidates) {
        function = other->other->address == candidate->jumper->address
                       ? step_review_describe(review, other->other)
                       : NULL;
        if (function && function->has_code)
            return false;
    }
    return true;
}

static bool is_marked_as_alias(const struct symbol *symbol)
{
    return !symbol_is_mangled(symbol->name) &&
           (symbol->is_weak || symbol->is_old_version || symbol->name[0] == '_');
}

/* As with malloc and tc_malloc. */
static bool is_prefixed(const struct symbol *symbol, const struct symbol *other)
{
    AUTO_FREE char *ending = xasprintf("_%s", other->name);
    return text_ends_with(symbol->name, ending);
}

/* GNU ld never folds, and gcc gives two names to one copy only if they are private. */
static bool can_have_folded(struct binary *binary, const struct symbol *own, const struct symbol *other)
{
    return (own->is_local && other->is_local) || binary_has_section(binary, ".note.gnu.gold-version") ||
           binary_section_has_text(binary, ".comment", "LLD") ||
           binary_section_has_text(binary, ".comment", "mold");
}

enum verdict {
    NO_TWIN,
    PERHAPS_TWIN,
    TWIN
};

/* The source defines each twin, but an alias only once, under one of its names. */
static enum verdict judge_shared_address(const struct step_review *review,
                                         const struct twin_candidate *candidate)
{
    const struct symbol *own = candidate->match->symbol, *other = candidate->other;
    const struct dwarf_function *function = step_review_describe(review, other);
    const struct dwarf_function *first = step_review_describe(review, own);
    vector_for_each(earlier, &review->candidates) {
        if (!first && earlier->match == candidate->match && !earlier->jumper)
            first = step_review_describe(review, earlier->other);
    }
    bool is_marked = is_marked_as_alias(own) || is_marked_as_alias(other);
    if (!first) {
        bool is_like_alias = is_marked || is_prefixed(own, other) || is_prefixed(other, own);
        return !is_like_alias && can_have_folded(review->planner.binary, own, other) ? PERHAPS_TWIN : NO_TWIN;
    }
    if (!function || function == first)
        return NO_TWIN;
    /* A header may define an alias's name once more, for inlining only, as the C library's do. */
    return is_marked && !(first->has_code && function->has_code) ? NO_TWIN : TWIN;
}

static enum verdict judge(const struct step_review *review, const struct twin_candidate *candidate)
{
    if (!twins_need_debug_information(candidate))
        return TWIN;
    if (candidate->jumper)
        return is_folded_jump(review, candidate) ? TWIN : NO_TWIN;
    return judge_shared_address(review, candidate);
}

static void warn(struct step_review *review, const struct match *match, const char *name, const char *twin,
                 enum verdict verdict)
{
    step_review_warn(
        review, name, true,
        "%s and %s %s one copy of their code in %s, so the calls of one count as the other's. %s%s", name,
        twin, verdict == TWIN ? "were folded into" : "may have been folded into",
        binary_path(review->planner.binary),
        symbol_is_rust(match->symbol->name)
            ? "Put the markers of heapstep.rs in the function instead, and rebuild."
            : "Link without --icf, and give gcc -fno-ipa-icf, which makes the program a little larger; or "
              "put the "
              "markers of heapstep.h in the function instead.",
        verdict == TWIN ? "" : " If they are two names for one function, rebuild with -g, which shows that.");
}

static void warn_of_both(struct step_review *review, const struct match *match, const char *twin,
                         bool is_named, enum verdict verdict)
{
    warn(review, match, match->name, twin, verdict);
    if (is_named)
        warn(review, match, twin, match->name, verdict);
}

/* If the step names both, each call of either is one step, which is right if its kind comes from an argument.
 */
static bool is_harmless(const struct step_review *review, bool is_named)
{
    return is_named && step_style_gives_kinds(&review->spec->style);
}

/* gold drops the symbol of a private function that it folds, so only the debug information has that twin. */
static void review_described_twins(struct step_review *review, const struct match *match)
{
    const struct dwarf_function *own = step_review_describe(review, match->symbol);
    if (!own || !own->has_code)
        return;
    vector_for_each(function, review->functions) {
        if (function->address != match->symbol->address || strcmp(function->name, own->name) == 0)
            continue;
        bool is_named = pattern_names(&review->spec->pattern, function->linked_name, function->name);
        if (*function->name && !is_harmless(review, is_named))
            warn_of_both(review, match, function->name, is_named, TWIN);
    }
}

void twins_review(struct step_review *review)
{
    vector_for_each(candidate, &review->candidates) {
        enum verdict verdict = judge(review, candidate);
        AUTO_FREE char *twin = symbol_variant_function(candidate->other->name);
        bool is_named = pattern_names(&review->spec->pattern, candidate->other->name, twin);
        if (verdict != NO_TWIN && (candidate->jumper || !is_harmless(review, is_named)))
            warn_of_both(review, candidate->match, twin, is_named, verdict);
    }
    vector_for_each(match, &review->found)
        review_described_twins(review, match);
}
