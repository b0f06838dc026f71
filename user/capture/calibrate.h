#pragma once

#include "capture/uprobes.h"

/* Measures what each kind of trap costs on this machine, by probing a few instructions of our own. */
int calibrate_traps(struct uprobes *uprobes, struct trap_costs *costs);
