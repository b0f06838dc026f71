/* Which functions are steps, and how heapstep is told of them. */
#include "inprocess/runtimes/python/python.h"
#include "runtimes/python/strings.h"

enum {
    /* CO_GENERATOR, CO_COROUTINE, CO_ITERABLE_COROUTINE and CO_ASYNC_GENERATOR */
    CODE_CAN_SUSPEND = 0x20 | 0x80 | 0x100 | 0x200,
    NAME_ROOM = 256,
    PATH_ROOM = 256,
    GROUP_BITS = 8
};

typedef void step_trap(const char *kind, uint64_t number);

/* traps.S */
extern const char python_traps[] __attribute__((visibility("hidden")));

static step_trap *trap_of(unsigned group, enum python_trap kind)
{
    return (step_trap *)(python_traps + (group * PYTHON_TRAP_COUNT + kind) * PYTHON_TRAP_SIZE);
}

/* Writes at most `room` bytes and no NUL: the string's start, or with `wants_end` its end. */
static char *append_string(char *out, size_t room, uint64_t string, bool wants_end)
{
    const __u8 *object = (const __u8 *)string;
    struct python_string_form form = python_string_form(
        LAYOUT, (uint32_t)python_int_field(object, LAYOUT->object_length + PYTHON_AFTER_HASH));
    uint64_t length = form.width ? python_field(object, LAYOUT->object_length) : 0;
    uint64_t sure_to_fit = form.offset == LAYOUT->string_data ? room - PYTHON_LONGEST_CHARACTER
                                                              : room / PYTHON_LONGEST_CHARACTER;
    const char *last = out + room - PYTHON_LONGEST_CHARACTER;
    for (uint64_t i = wants_end && length > sure_to_fit ? length - sure_to_fit : 0; i < length && out <= last;
         i++)
        out = python_append_character(out, object + form.offset, form.width, i);
    return out;
}

static char *append_name(char *out, uint64_t code)
{
    out = append_string(out, NAME_ROOM - 1, python_field((const __u8 *)code, LAYOUT->code_name), false);
    *out = '\0';
    return out;
}

/* Returns where the ending starts, or `end` if the text does not have it. */
static char *without_ending(const char *start, char *end, const char *ending)
{
    size_t length = 0;
    while (ending[length])
        length++;
    for (size_t i = 1; i <= length; i++)
        if (end - i < start || end[-(ptrdiff_t)i] != ending[length - i])
            return end;
    return end - length;
}

/* A module is known by its file: /srv/shop/cart.py gives `.srv.shop.cart.`, as does
 * /srv/shop/cart/__init__.py. */
static char *append_module(char *start, uint64_t code)
{
    char *end =
        append_string(start, PATH_ROOM - 1, python_field((const __u8 *)code, LAYOUT->code_file), true);
    end = without_ending(start, without_ending(start, without_ending(start, end, ">"), ".py"), "/__init__");
    *end++ = '.';
    /* Those that are built in have a file such as `<frozen os>`. */
    for (char *letter = start; letter < end; letter++)
        *letter = *letter == '/' || *letter == ' ' ? '.' : *letter;
    return end;
}

/* With `*` and `?`. Only the latest star is tried again, which is enough, so this takes no more than a
 * product. */
static bool is_match(const char *pattern, const char *text)
{
    const char *after_star = NULL, *resume = NULL;
    while (*text) {
        if (*pattern == '*') {
            after_star = ++pattern;
            resume = text;
        } else if (*pattern == *text || *pattern == '?') {
            pattern++;
            text++;
        } else if (after_star) {
            pattern = after_star;
            text = ++resume;
        } else {
            return false;
        }
    }
    while (*pattern == '*')
        pattern++;
    return !*pattern;
}

/* A pattern without a dot is for the function's own name. Any other may begin at any part of the whole. */
static bool names(const char *pattern, const char *whole, const char *own)
{
    bool has_dot = false;
    for (const char *letter = pattern; *letter; letter++)
        has_dot |= *letter == '.';
    for (const char *part = has_dot ? whole : own; part <= own; part++)
        if ((part == whole || part[-1] == '.') && is_match(pattern, part))
            return true;
    return false;
}

__attribute__((noinline)) static unsigned find_group(uint64_t code)
{
    char whole[PATH_ROOM + NAME_ROOM];
    char *name = append_module(whole, code), *end = append_name(name, code), *own = end;
    while (own[-1] != '.')
        own--;
    /* The body of a module, and a comprehension or a lambda, are named only by a pattern that means to. */
    for (const char *next = DESCRIPTION->patterns; *next; next++) {
        unsigned group = (unsigned char)*next++;
        bool means_to = false;
        const char *pattern = next;
        for (; *next; next++)
            means_to |= *next == '>' && !next[1];
        if ((*own != '<' || means_to) && names(pattern, whole, own)) {
            /* The interpreter has shortcuts into these that do not ask which loop is set. */
            if (LAYOUT->minor == 11 && is_match("__getitem__", own))
                steps_notice(PYTHON_MAY_BE_INLINED);
            return group;
        }
    }
    return 0;
}

/* An entry is one word, so threads can share the cache without a lock. */
static unsigned group_of(uint64_t address)
{
    struct python_code code;
    __u64 copies;
    if (!python_read_code(NULL, LAYOUT, address, &code, &copies))
        return 0;
    uint64_t key = hook_mix(code.key + DESCRIPTION->salt) >> GROUP_BITS;
    uint64_t *entry = &STATE->matches[key % MATCH_CACHE_SIZE],
             word = __atomic_load_n(entry, __ATOMIC_RELAXED);
    if (word >> GROUP_BITS != key)
        __atomic_store_n(entry, word = key << GROUP_BITS | find_group(address), __ATOMIC_RELAXED);
    return word % GROUP_LIMIT;
}

unsigned steps_group_of(uint64_t code)
{
    unsigned group = group_of(code);
    return python_wanted_groups() >> group & 1 ? group : 0;
}

bool steps_is_named(uint64_t code)
{
    return group_of(code) != 0;
}

bool steps_can_suspend(uint64_t code)
{
    return python_int_field((const __u8 *)code, (__u8)DESCRIPTION->code_flags) & CODE_CAN_SUSPEND;
}

__attribute__((noinline)) void steps_report(unsigned group, enum python_trap trap, uint64_t code,
                                            uint64_t frame, unsigned flags)
{
    char kind[NAME_ROOM];
    append_name(kind, code);
    trap_of(group, trap)(kind, frame | flags);
}

void steps_notice(enum python_notice notice)
{
    uint64_t occasion = DESCRIPTION->salt + SETTING(token);
    if (STATE->noticed_salt[notice] == occasion)
        return;
    STATE->noticed_salt[notice] = occasion;
    for (unsigned group = 0; group < GROUP_LIMIT; group++)
        if (python_wanted_groups() >> group & 1)
            trap_of(group, PYTHON_TRAP_NOTICE)(NULL, notice);
}
