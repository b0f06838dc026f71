/* The executable files of all traced processes, each opened, planned and converted once. */
#pragma once

#include "base/ranges.h"
#include "capture/output.h"
#include "capture/programs.h"
#include "target/maps.h"

struct file_plan {
    const struct probe_request *request;
    struct probe_plan plan;
    struct range sites;   /* one for each probe */
    uint64_t groups;      /* a bit for each that has probes */
    bool has_breakpoints; /* its sites are described in the holders' table */
};

struct file {
    struct binary *binary;
    struct binary *naming_binary; /* the naming thread's own */
    module_id module;
    uint64_t identity, inode, last_used;
    unsigned references;
    bool is_own_sampler; /* the preload library, whose frames are not the program's */
    bool is_converted_or_queued;
    bool is_searched_for_moves, may_move_text;
    enum mapping_kind unwinding;
    struct range rows;
    uint64_t rows_base; /* the address from which the rows count */
    VECTOR(struct file_plan *) plans;
};

typedef VECTOR(struct file *) file_list;

bool file_list_has(const file_list *files, const struct file *file);
/* For a list that holds a reference to each. */
void file_list_release(file_list *files);

struct files;

struct files *files_create(struct programs *programs, struct output *output);
void files_destroy(struct files *files);

/* Each returns a reference, or NULL with a message. */
struct file *files_open_mapped(struct files *files, pid_t tid, const struct map_entry *entry);
struct file *files_open_path(struct files *files, const char *path);
struct file *file_retain(struct file *file);
void file_release(struct file *file);

/* Fails if part of the request matches nothing in the list. `hint` tells when --allow-unmatched would help.
 */
int files_check_request(const struct files *files, const struct probe_request *request, const file_list *list,
                        const char *hint);
struct file_plan *files_plan(struct files *files, struct file *file, const struct probe_request *request);
/* NULL for a site that is not in use. */
const struct probe *files_probe_at(const struct files *files, uint32_t site);

/* Gives BPF the file's unwind rules: now, if `can_wait` and it will not take long, or else in time. */
void files_convert(struct files *files, struct file *file, bool can_wait);
/* May start on a file that files_convert() would wait for. The programs need not be loaded until the wait. */
void files_convert_ahead(struct files *files, struct file *file);
void files_await_conversions(struct files *files);
/* Takes in finished conversions, and closes files long unused. Returns whether any rules are new. */
bool files_tidy(struct files *files);
