/*
 * The hits by which an interpreter's frames become steps: ROLE_FRAME_ENTER and ROLE_FRAME_LEAVE. They are
 * reports, like a marker's, and are made on the native stack of the thread that runs the frame.
 *
 * A plain function has one enter and one leave, both FRAME_AT_EDGE. A coroutine or a generator has an enter
 * for each time that it is resumed, and a leave for each time that it is suspended.
 */
#pragma once

enum {
    FRAME_KIND_OPERAND = 0, /* a string, on both hits */
    FRAME_KEY_OPERAND = 2   /* the address of the interpreter's frame, with the flags in its low bits */
};

enum frame_flags {
    FRAME_SUSPENDS = 1, /* it is a coroutine or a generator */
    FRAME_AT_EDGE = 2,  /* this enter is its first run, or with this leave it has finished */
    FRAME_RAISED = 4,   /* it has finished by an exception */
    FRAME_FLAGS = 7
};
