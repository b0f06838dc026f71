/* The executable files of all traced processes. Each is opened once, however many processes map it. */
#pragma once

#include "base/vector.h"
#include "binary/spare_code.h"
#include "decode/sideband.h"
#include "kernel/kernel.h"
#include "target/maps.h"

struct files;
struct file;

struct files *files_create(const struct kernel *kernel, struct catalog *catalog, struct sideband *sideband);
void files_destroy(struct files *files);

/* Each returns a reference, or NULL with a message. */
struct file *files_open_mapped(struct files *files, pid_t tid, const struct map_entry *entry);
struct file *files_open_path(struct files *files, const char *path);
/* Both accept NULL. A file without references stays open for a while, for the next process that needs it. */
struct file *file_retain(struct file *file);
void file_release(struct file *file);
/* Closes those that have been unused for longest, if there are many. */
void files_close_unused(struct files *files);

struct binary *file_binary(const struct file *file);
const char *file_path(const struct file *file);
module_id file_module(const struct file *file);
uint64_t file_inode(const struct file *file);
/* Whether it is heapstep's preload library, whose frames and allocator are not the program's. */
bool file_is_preload_library(const struct file *file);
/* Whether it is the stub of the hooks. */
bool file_is_stub(const struct file *file);
/* NULL if it has fewer. */
const struct pad *file_pads(struct file *file, size_t count);
/* Whether it is the C or C++ runtime, the loader or the like. */
bool file_is_system_runtime(const struct file *file);
/* Whether it has calls that could put a copy of the program's code in place of the original. */
bool file_may_move_text(struct file *file);
/* The one that it holds, or NULL. See runtimes/interpreter.h. */
const struct interpreter *file_interpreter(struct file *file);

typedef VECTOR(struct file *) file_list;

bool file_list_has(const file_list *files, const struct file *file);
/* For a list that holds a reference to each. */
void file_list_release(file_list *files);
/* The executable files of these processes and their descendants, with a reference to each. */
file_list files_open_families(struct files *files, const pid_t *pids, size_t count);
