/* Names locations on a thread of its own, so that debug information never stalls the rings' reader. */
#pragma once

#include "capture/files.h"

struct namer;

struct namer *namer_create(struct catalog *catalog, const struct capture_options *options);
void namer_destroy(struct namer *namer);

void namer_request(struct namer *namer, struct file *file, location_id location);
/* Starts on what was requested, and adds the names that are ready to the catalog. */
void namer_poll(struct namer *namer);
void namer_wait(struct namer *namer);
/* For a name that is known already. */
void namer_set(struct namer *namer, location_id location, const char *function);
