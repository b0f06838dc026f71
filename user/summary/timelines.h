/* Fills in results.timelines. Private to this folder. */
#pragma once

#include "summary/results.h"
#include "track/track.h"

struct timelines;

struct timelines *timelines_create(struct results *results, const struct track *track);
void timelines_destroy(struct timelines *timelines);

/* These take the observer's facts of the same names, of any domain. */
void timelines_allocate(struct timelines *timelines, const struct block_fact *block);
void timelines_free(struct timelines *timelines, const struct block_fact *block);
void timelines_abandon(struct timelines *timelines, const struct block_fact *block);
void timelines_free_older(struct timelines *timelines, const struct older_block_fact *block);

void timelines_refresh(struct timelines *timelines);
