/*
 * Takes the breakpoints of classic uprobes out of a process without closing the probes. Closing each takes
 * tens of milliseconds, keeps every other from being placed, and cannot finish while a thread is parked. A
 * command that closed its allocator's probes as soon as it had hooks would be slow to start its next program,
 * and would outrun the probes of its next library.
 */
#pragma once

#include "control/hooks/stub_file.h"
#include "control/process.h"

/* Leaves those that another group, or a tracer of the whole host, needs too. */
int lifting_lift(const struct process *process, const struct stub *stub, struct file *file, unsigned group);
