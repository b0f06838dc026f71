/*
 * The compressed ELF file in .gnu_debugdata, known as MiniDebugInfo. Fedora and RHEL keep there the symbols
 * of a stripped file's functions, apart from those that .dynsym has.
 */
#pragma once

#include "binary/private.h"

/* NULL if there is none, or if a full symbol table makes it needless. The binary owns it. */
const struct elf_file *embedded_file_of(struct binary *binary);
