/* What the probes on mmap need of resident.bpf.c. */
#pragma once

#include "shared.bpf.h"

/* A running total of the pages that system calls have made resident for the current thread. It wraps. */
__hidden __u32 resident_populated_pages(void);
