#include "target/pagemap.h"

#include <fcntl.h>

#include "base/guard.h"
#include "target/proc.h"

enum {
    PRESENT_BIT = 63,
    PAGES_PER_READ = 512 /* the process cannot map or unmap anything during a read */
};

void pagemap_list_present(pid_t tid, uint64_t start, uint64_t end, page_list *pages)
{
    AUTO_CLOSE int fd = open(proc_path(tid, "pagemap").text, O_RDONLY | O_CLOEXEC);
    uint64_t page_size = (uint64_t)getpagesize(), entries[PAGES_PER_READ];
    for (uint64_t page = start / page_size; fd >= 0 && page < end / page_size;) {
        size_t wanted = MIN(end / page_size - page, ARRAY_SIZE(entries));
        ssize_t size = pread(fd, entries, wanted * sizeof(*entries), (off_t)(page * sizeof(*entries)));
        if (size < (ssize_t)sizeof(*entries))
            return;
        for (size_t i = 0; i < (size_t)size / sizeof(*entries); i++, page++)
            if (entries[i] >> PRESENT_BIT)
                vector_push(pages, page * page_size);
    }
}
