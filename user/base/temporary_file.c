#include "base/temporary_file.h"

#include <fcntl.h>

#include "base/guard.h"
#include "base/memory.h"

int temporary_file_open(void)
{
    const char *folder = secure_getenv("TMPDIR");
    if (!folder || !*folder)
        folder = "/tmp";
    AUTO_FREE char *path = xasprintf("%s/heapstep-XXXXXX", folder);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd < 0)
        return fail_errno("cannot make a temporary file in %s (TMPDIR chooses the folder)", folder);
    unlink(path);
    return fd;
}
