/* Renews the lease on holds for as long as heapstep is getting on with its work. */
#pragma once

#include <stdint.h>

#include "events.h"

struct lease;

/* It raises the priority of the calling thread, which answers the holds. `clock_offset` is by how much our
 * clock is ahead of BPF's. */
struct lease *lease_create(struct hold_control *control, int64_t clock_offset);
/* Ends every hold. */
void lease_destroy(struct lease *lease);
