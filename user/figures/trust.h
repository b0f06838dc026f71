/*
 * The two sentences that head every output: what was traced, and how far the figures can be trusted. The
 * caller frees each. They hold a target's names as they were, so the caller must also make them safe to show.
 */
#pragma once

#include "summary/results.h"
#include "track/track.h"

/* pool (pid 19210), 5.0 s, glibc malloc */
char *trust_target(const struct results *results);
/* Exact; 0 events lost; overhead about 3% */
char *trust_sentence(const struct results *results);
/* The same for a command that only streams events, and so keeps no history of what was on. */
char *trust_sentence_of_stream(const struct track *track);
/* Whether everything that was asked for is there, and the heap exactly. */
bool trust_is_whole(const struct results *results);
