#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Who called sudo; false, with our own ids, if nobody did. */
bool caller_identity(uid_t *uid, gid_t *gid);
