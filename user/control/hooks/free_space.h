/* Where in a process's addresses the hooks may put something, without getting in the program's way. */
#pragma once

#include "target/maps.h"

struct free_space {
    map_entries mappings;
    uint64_t heap_start, heap_reach; /* how far brk may go */
    uint64_t stack_top, stack_reach; /* how far down the main stack may go */
};

int free_space_read(struct free_space *space, pid_t tid);
void free_space_deinit(struct free_space *space);

enum page_use {
    PAGE_FREE,
    PAGE_OF_LANDINGS, /* from an earlier time */
    PAGE_TAKEN,
    PAGE_NEEDED_BY_BRK
};

enum page_use free_space_page_use(const struct free_space *space, uint64_t address);
/* Room that is out of every landing's reach. 0 if there is none. */
uint64_t free_space_find_room(const struct free_space *space, uint64_t size);
