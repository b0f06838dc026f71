#include "base/caller.h"

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/units.h"

bool caller_identity(uid_t *uid, gid_t *gid)
{
    const char *uid_text = getenv("SUDO_UID"), *gid_text = getenv("SUDO_GID");
    uint64_t user, group;
    bool through_sudo = geteuid() == 0 && uid_text && gid_text &&
                        parse_count(uid_text, 0, UINT32_MAX - 1, &user) == 0 &&
                        parse_count(gid_text, 0, UINT32_MAX - 1, &group) == 0;
    *uid = through_sudo ? (uid_t)user : getuid();
    *gid = through_sudo ? (gid_t)group : getgid();
    return through_sudo;
}
