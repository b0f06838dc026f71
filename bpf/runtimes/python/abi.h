/* What heapstep knows of a process's CPython, and how BPF describes one of its code objects. */
#pragma once

#include "abi/records.h"
#include "abi/runtimes.h"

/* Where CPython keeps things. All but the first two are offsets into the structure that starts their name. */
struct python_layout {
    __u64 interpreters; /* the address of the head of their list */
    __u64 loop;         /* the address of _PyEval_EvalFrameDefault */
    __u16 interp_next, interp_threads;
    __u16 gil_holder; /* counted from the interpreter; or, before 3.12, from `interpreters` */
    __u8 minor;       /* of the version; 0 if the process has no CPython that we know. It is written last. */
    __u8 thread_next, thread_interp, thread_id, thread_frame;
    __u8 cframe_frame; /* in 3.11 and 3.12, the thread leads to its frame through a _PyCFrame */
    __u8 frame_previous, frame_code, frame_instruction;
    __u8 frame_entry; /* is_entry in 3.11, and then the owner */
    __u8 frame_copy;  /* without a GIL, which of the copies of its code a thread runs; else 0 */
    __u8 frame_size;  /* as far as we read */
    __u8 code_name;   /* the qualified one, from 3.11 */
    __u8 code_file, code_lines, code_first_line, code_version, code_copies, code_instructions, code_size;
    __u8
        object_length; /* of a string or of bytes. The hash follows it, and then their flags or their data. */
    __u8 string_data;  /* of one that is all ASCII */
};

_Static_assert(sizeof(struct python_layout) <= sizeof(struct runtime_state), "python_layout");

enum {
    /* These include the header of the object. */
    PYTHON_NAME_ROOM = 320,
    PYTHON_FILE_ROOM = 640,
    PYTHON_SHORT_LINES = 1024,
    PYTHON_LONG_LINES = 64 << 10
};

/* The start of an object, as BPF found it. `size` is 0 if its page was not in memory. */
struct python_copy {
    __u64 address, size;
};

/* A RECORD_CODE. It is sent while the code runs, as the object may be gone before user space could look. */
struct python_code_record {
    struct code_record head;
    __s64 first_line;
    struct python_copy name, file, lines;
    __u8 name_bytes[PYTHON_NAME_ROOM], file_bytes[PYTHON_FILE_ROOM], lines_bytes[];
};
