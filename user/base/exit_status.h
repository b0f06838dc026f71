/* What a status from wait() says of how a process died. */
#pragma once

#include <stdbool.h>

#include "base/units.h"

/* Of a crash or of SIGKILL, and not of a signal by which programs are usually told to stop. */
bool exit_status_is_violent(int status);
/* "SIGSEGV" or "the OOM killer"; empty unless a signal ended it. */
struct formatted exit_status_killer(int status, bool was_oom_killed);
