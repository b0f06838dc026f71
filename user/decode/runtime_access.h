/* What a runtime may ask of the decoder, while it handles one of a process's records or samples. */
#pragma once

#include "decode/sideband.h"

struct decoded_process;

const char *decoded_name(const struct decoded_process *process);
struct catalog *decoded_catalog(const struct decoded_process *process);
struct sideband *decoded_sideband(const struct decoded_process *process);
/* An event of the record's thread, at its time. It must be filled in before the next. Not for a sample. */
struct event *decoded_emit(const struct decoded_process *process, const struct record *record,
                           enum event_type type);
bool decoded_read_string(const struct decoded_process *process, uint64_t address, char *text, size_t size);
/* Whether this thread has an open step of the probe group, and how many of the process's threads have. */
bool decoded_is_in_step(const struct decoded_process *process, uint32_t tid, unsigned group);
size_t decoded_threads_in_step(const struct decoded_process *process, unsigned group);
/* How often the group's probes have come back after the budget had taken them. */
uint32_t decoded_returns_of_group(const struct decoded_process *process, unsigned group);
