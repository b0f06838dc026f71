/* Which pages of a process are in memory. Asking touches none of them. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/vector.h"

typedef VECTOR(uint64_t) page_list;

/* Appends the address of each page in [start, end) that is mapped in. None if that cannot be told. */
void pagemap_list_present(pid_t tid, uint64_t start, uint64_t end, page_list *pages);
