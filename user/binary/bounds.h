/* Bounds on what a file can make us do, each far above real use. docs/binaries.md lists them. */
#pragma once

#include <stdint.h>

#define MAX_SECTION_BYTES (UINT64_C(1) << 30)
#define MAX_METADATA_BYTES (UINT64_C(2) << 30) /* all tables and notes of one file */
#define MAX_DWARF_BYTES (UINT64_C(4) << 30)    /* after decompression */
#define MAX_CFI_WORK (UINT64_C(1) << 30)       /* bytes of call frame instructions run for one file */

enum {
    MAX_EMBEDDED_BYTES = 256 << 20, /* of .gnu_debugdata, after decompression */
    MAX_SEGMENTS = 256,             /* loadable ones */
    MAX_SYMBOLS = 8 << 20,
    MAX_SYMBOL_NAME_BYTES = 16 << 10,
    MAX_DEMANGLED_BYTES = 4 << 10,
    MAX_FUNCTION_BYTES = 4 << 20, /* with all that it jumps to */
    MAX_FUNCTION_PARTS = 64,
    MAX_UNWIND_ROWS = 16 << 20,
    MAX_CFI_ENTRY_BYTES = 256 << 10,
    MAX_USDTS = 64 << 10,
    MAX_DWARF_DEPTH = 256,
    MAX_DWARF_RANGES = 16 << 20,
};
