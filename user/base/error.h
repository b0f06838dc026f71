/*
 * The one error convention: a function that fails records a message with fail() and returns a
 * negative errno, or NULL. Only the top of a command prints it, so each fault is reported once.
 */
#pragma once

#include <errno.h>
#include <stdbool.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

/* Records this thread's message, which names the cause and the fix. It may quote error_message(). */
PRINTF_LIKE(1) void error_set(const char *format, ...);
/* The same, with ": " and the text of errno and its general fix appended. Returns -errno. */
PRINTF_LIKE(1) int fail_errno(const char *format, ...);
#define fail(code, ...) (error_set(__VA_ARGS__), (code))
/* What to append for an errno whose fix is the same wherever it arises; otherwise "". */
const char *error_general_fix(int code);
/* Our own lack of descriptors or memory, which says nothing about what was asked for. */
bool error_is_shortage(int code);

const char *error_message(void);
/* Prints the message on standard error and returns exit_status. */
int error_report(int exit_status);

/* Passes a negative result on to the caller. */
#define TRY(call)                                                                                            \
    do {                                                                                                     \
        int try_result_ = (call);                                                                            \
        if (try_result_ < 0)                                                                                 \
            return try_result_;                                                                              \
    } while (0)
