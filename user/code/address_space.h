/*
 * A process's executable mappings: which code is at an address now, and which was there when a stack was
 * taken. It keeps a snapshot of the memory map for each of the last few images, which abi/unwind.h explains,
 * and gives BPF the layout of the latest.
 */
#pragma once

#include "code/jit_runtimes.h"
#include "target/perf_map.h"

enum code_kind {
    CODE_FILE,
    CODE_GENERATED,
    CODE_LANDING,   /* of our hooks */
    CODE_TRAMPOLINE /* the kernel's own page for uprobes */
};

struct mapping {
    uint64_t start, end, file_offset, inode, bias;
    struct file *file; /* CODE_FILE only */
    enum code_kind kind;
    bool is_moved; /* the process has put a copy of the file's code here, which no probe reaches */
};

/* By address. */
typedef VECTOR(struct mapping) mapping_list;

struct address_space;

struct address_space *address_space_create(struct files *files, struct unwind_tables *tables, uint32_t slot,
                                           pid_t pid);
void address_space_destroy(struct address_space *space);

/* /proc is read through this thread, which must be alive; at first the leader. 0 once none is. */
void address_space_read_through(struct address_space *space, pid_t tid);
/* Starts a new child with its parent's latest snapshot. */
void address_space_inherit(struct address_space *child, const struct address_space *parent);
/*
 * Reads the memory map, and gives BPF the new layout. -ESRCH if the process has gone, and -EAGAIN if its
 * image has changed meanwhile. Unless it `can_wait`, the rows of new files follow later.
 */
int address_space_refresh(struct address_space *space, bool can_wait);
/* Gives BPF the rules of the code that the process has in memory, in the files that are converted in blocks.
 */
void address_space_convert_resident(const struct address_space *space);
/* Gives BPF the layout again, after a file's rows have arrived. */
void address_space_publish(struct address_space *space);

/* As of the last refresh, and valid until the next. Empty before the first. */
const mapping_list *address_space_mappings(const struct address_space *space);
/* Replaces the list with the files among those, which it borrows. */
void address_space_list_files(const struct address_space *space, file_list *files);
/* By the records' clock. */
uint64_t address_space_refresh_time(const struct address_space *space);
/* When a stack last led to a file that nobody had told us of, or 0. It is reported once. */
uint64_t address_space_take_discovery(struct address_space *space);

/*
 * What was at a stack's address while the process had this image, or NULL. It may read the map again to find
 * out. In a file that is converted in blocks, it gives BPF the rules of that one.
 */
const struct mapping *address_space_find(struct address_space *space, uint64_t image, uint64_t address);
/* The rule by which BPF leaves a frame at that address. False if that is not known yet. */
bool address_space_find_rule(const struct address_space *space, const struct mapping *mapping,
                             uint64_t address, struct unwind_rule *rule);
/* Whether the mapping is generated code that is known to keep a frame pointer. */
bool address_space_keeps_frame_pointer(const struct address_space *space, const struct mapping *mapping);
/* The names that its JIT has written, or NULL. */
struct perf_map *address_space_perf_map(const struct address_space *space);
/* The runtime that generates its code, if it is one that we know; or NULL. */
const struct jit *address_space_jit(const struct address_space *space);
/* Reads all of those bytes as they are now, or fails. */
bool address_space_read(const struct address_space *space, uint64_t address, void *bytes, size_t size);
/* Reads a C string, even from a page that the process has not touched, or a literal once it has exited. */
bool address_space_read_string(const struct address_space *space, uint64_t address, char *text, size_t size);
