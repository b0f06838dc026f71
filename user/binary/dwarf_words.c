#include "binary/dwarf_words.h"

enum {
    LONGEST_UNTABLED_NAME = 3 /* gcc puts a string in the entry itself if its offset would be no shorter */
};

static bool ends_name(char next)
{
    return next == '\0' || next == '<';
}

/* The linker lets a string be the tail of a longer one, so a name may start anywhere in the table. */
static void find_word(struct dwarf_words *found, const struct search_word *word, dwarf_place place,
                      struct bytes strings)
{
    size_t length = strlen(word->text);
    const uint8_t *start = strings.start, *searched = strings.start;
    for (const uint8_t *at = strings.start; (at = memmem(at, (size_t)(strings.end - at), word->text, length));
         at++) {
        const uint8_t *previous_end = memrchr(searched, 0, (size_t)(at - searched));
        start = word->is_whole_name ? at : previous_end ? previous_end + 1 : start;
        searched = at;
        if (!word->is_whole_name || ends_name((char)at[length]))
            intervals_add(&found->places, place + (uint64_t)(start - strings.start),
                          place + (uint64_t)(at - strings.start) + 1, 0);
        start = at + 1;
    }
}

static void find_words(void *context, dwarf_place place, struct bytes strings)
{
    struct dwarf_words *found = context;
    size_t size = (size_t)(strings.end - strings.start);
    found->names_split_files |= memmem(strings.start, size, ".dwo", sizeof(".dwo")) != NULL;
    vector_for_each(word, found->words) {
        if (*word->text)
            find_word(found, word, place, strings);
        else
            intervals_add(&found->places, place, place + size, 0);
    }
}

void dwarf_words_init(struct dwarf_words *found, struct dwarf_stream *stream, const search_words *words)
{
    *found = (struct dwarf_words){words, stream};
    dwarf_stream_visit_strings(stream, find_words, found);
    intervals_sort(&found->places);
}

void dwarf_words_deinit(struct dwarf_words *found)
{
    vector_free(&found->places);
}

bool dwarf_words_are_in(const struct dwarf_words *found, dwarf_place text)
{
    if (!dwarf_stream_is_in_unit(found->stream, text))
        return text && intervals_find(&found->places, text);
    const char *name = dwarf_stream_text(found->stream, text);
    vector_for_each(word, found->words) {
        const char *at = strstr(name, word->text);
        if (at && (!word->is_whole_name || (at == name && ends_name(at[strlen(word->text)]))))
            return true;
    }
    return false;
}

bool dwarf_words_are_absent(const struct dwarf_words *found)
{
    vector_for_each(word, found->words)
        if (strlen(word->text) <= LONGEST_UNTABLED_NAME)
            return false;
    return !found->places.count && !found->names_split_files;
}
