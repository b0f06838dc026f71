/* A process's executable mappings: which code is at an address, now or when a stack was taken. */
#pragma once

#include "capture/state.h"

/* Reads the memory map, and gives BPF the new layout. -ESRCH if the process has gone. */
int space_refresh(struct capture *capture, struct process *process, bool can_wait);
void space_inherit(struct capture *capture, struct process *child, const struct process *parent);
/* Gives BPF the layout again, after a file's unwind rules have arrived. */
void space_publish(struct capture *capture, struct process *process);
void space_deinit(struct capture *capture, struct process *process);
/* Frees the layouts that no BPF program can still be reading. */
void space_tidy(struct capture *capture, uint64_t now);

/* NULL before the first refresh. */
const struct snapshot *space_latest(const struct process *process);
/* Replaces the list with the files mapped now, which it borrows. */
void space_list_files(const struct process *process, file_list *files);
const struct mapping *space_find(const struct process *process, uint32_t image, uint64_t address);
/* Reads a C string, even from a page that the process has not touched, or a literal once it has exited. */
bool space_read_string(const struct process *process, uint64_t address, char *text, size_t size);
