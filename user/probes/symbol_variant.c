#include "probes/symbol_variant.h"

#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "binary/binary.h"

static const struct suffix {
    const char *word;
    enum symbol_variant variant;
} suffixes[] = {
    {"llvm", VARIANT_WHOLE},        {"lto_priv", VARIANT_WHOLE},   {"localalias", VARIANT_WHOLE},
    {"__uniq", VARIANT_WHOLE},      {"constprop", VARIANT_CLONE},  {"isra", VARIANT_CLONE},
    {"specialized", VARIANT_CLONE}, {"argprom", VARIANT_CLONE},    {"argelim", VARIANT_CLONE},
    {"part", VARIANT_PART},         {"actor", VARIANT_RESUMER},    {"resume", VARIANT_RESUMER},
    {"destroy", VARIANT_RESUMER},   {"cleanup", VARIANT_RESUMER},  {"cold", VARIANT_PIECE},
    {"_omp_fn", VARIANT_PIECE},     {"_omp_cpyfn", VARIANT_PIECE}, {"omp_outlined", VARIANT_PIECE},
    {"resolver", VARIANT_PIECE},
};

static const struct suffix *find_suffix(const char *word, size_t length)
{
    static const struct suffix number = {"", VARIANT_WHOLE};
    if (length && strspn(word, "0123456789") == length)
        return &number;
    for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++)
        if (strlen(suffixes[i].word) == length && memcmp(word, suffixes[i].word, length) == 0)
            return &suffixes[i];
    return NULL;
}

/* From the end, since mangled names have dots of their own. */
enum symbol_variant symbol_variant_of(const char *name, size_t *length)
{
    enum symbol_variant variant = VARIANT_WHOLE;
    *length = strlen(name);
    for (const char *dot; (dot = memrchr(name, '.', *length)) && dot != name;
         *length = (size_t)(dot - name)) {
        const struct suffix *suffix = find_suffix(dot + 1, *length - (size_t)(dot + 1 - name));
        if (!suffix)
            break;
        variant = MAX(variant, suffix->variant);
    }
    return variant;
}

char *symbol_variant_function(const char *name)
{
    size_t length;
    symbol_variant_of(name, &length);
    AUTO_FREE char *linked = xstrndup(name, length);
    return demangle(linked);
}

bool symbol_is_mangled(const char *name)
{
    return text_starts_with(name, "_Z") || text_starts_with(name, "_R");
}

/* Rust's older mangling is C++'s, with a hash as the last name. */
bool symbol_is_rust(const char *name)
{
    enum {
        HASH_LENGTH = sizeof("17h0123456789abcdefE") - 1
    };
    size_t length;
    symbol_variant_of(name, &length);
    return text_starts_with(name, "_R") || (text_starts_with(name, "_ZN") && length > HASH_LENGTH &&
                                            text_starts_with(name + length - HASH_LENGTH, "17h"));
}
