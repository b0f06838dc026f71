/*
 * Names the frames that an interpreter keeps, and puts them in their places among one process's native ones.
 * Private to this folder.
 */
#pragma once

#include "base/table.h"
#include "code/address_space.h"
#include "code/stack_records.h"

struct interpreted {
    struct catalog *catalog;
    struct stack_records *records;
    struct address_space *address_space;
    pid_t pid;
    struct table locations; /* by the code and the instruction */
    struct table loops;     /* whether a location in the interpreter's file is in its loop */
};

/* A stack's own share of them. It is taken out of the record, whose native frames may then grow. */
struct interpreted_frames {
    struct file *file; /* the interpreter's */
    uint32_t count;
    bool is_cut;
    struct {
        location_id location; /* 0 for one that is hidden */
        bool is_entry;
    } items[INTERPRETED_MAX_DEPTH];
};

struct interpreted interpreted_of(struct catalog *catalog, struct stack_records *records,
                                  struct address_space *address_space, pid_t pid);
void interpreted_deinit(struct interpreted *interpreted);
void interpreted_take(struct interpreted *interpreted, const struct stack_record *record,
                      struct interpreted_frames *frames);
/* `merged` needs room for both kinds. Returns the stack that lies in it. */
struct stack interpreted_merge(struct interpreted *interpreted, const struct interpreted_frames *frames,
                               struct stack native, location_id *merged);
/* Adds to a record that has its native frames those of a thread that is asleep, as BPF would have. */
void interpreted_read(struct interpreted *interpreted, pid_t tid, uint64_t thread_pointer,
                      struct stack_record *record);
