/* Which of a file's DWARF strings hold certain words, found in one pass so that none need be read by itself.
 */
#pragma once

#include "binary/dwarf_functions.h"
#include "binary/dwarf_stream.h"
#include "binary/intervals.h"

struct dwarf_words {
    const search_words *words;
    struct dwarf_stream *stream;
    intervals places;       /* of the strings that hold one */
    bool names_split_files; /* a string ends in ".dwo" */
};

void dwarf_words_init(struct dwarf_words *found, struct dwarf_stream *stream, const search_words *words);
void dwarf_words_deinit(struct dwarf_words *found);
/* For a string of the unit that is being read. */
bool dwarf_words_are_in(const struct dwarf_words *found, dwarf_place text);
/* Whether no entry of a file that is not split can have such a name. */
bool dwarf_words_are_absent(const struct dwarf_words *found);
