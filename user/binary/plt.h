/* The stubs and slots through which a file calls functions by name. */
#pragma once

#include "binary/private.h"

bool section_is_plt(const struct section *section);
bool plt_contains(struct binary *binary, uint64_t address);
/* The function that the loader puts in this slot of the global offset table, or NULL. */
const char *plt_slot_name(struct binary *binary, uint64_t slot);
bool plt_has_slot_for(struct binary *binary, const char *name);
/* The function that the stub around this address leads to, or NULL. */
const char *plt_stub_name(struct binary *binary, uint64_t address);
