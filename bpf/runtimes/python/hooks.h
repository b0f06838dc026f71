/* What the stub is told of a process's CPython. It is the description in abi/hook_interpreter.h. */
#pragma once

#include "abi/hook_interpreter.h"
#include "runtimes/python/abi.h"

/* X(member, exported name, its name from 3.13). The stub knows their types. */
#define FOR_EACH_PYTHON_IMPORT(X)                                                                            \
    X(own_thread, "PyGILState_GetThisThreadState", NULL)                                                     \
    X(running_thread, "_PyThreadState_UncheckedGet", "PyThreadState_GetUnchecked")                           \
    X(is_finalizing, "_Py_IsFinalizing", "Py_IsFinalizing")                                                  \
    X(allocator_name, "_PyMem_GetCurrentAllocatorName", NULL)                                                \
    X(get_allocator, "PyMem_GetAllocator", NULL)                                                             \
    X(set_allocator, "PyMem_SetAllocator", NULL)                                                             \
    X(get_loop, "_PyInterpreterState_GetEvalFrameFunc", NULL)                                                \
    X(set_loop, "_PyInterpreterState_SetEvalFrameFunc", NULL)                                                \
    X(sys_object, "PySys_GetObject", NULL)                                                                   \
    X(get_attribute, "PyObject_GetAttrString", NULL)                                                         \
    X(call_method, "PyObject_CallMethod", NULL)                                                              \
    X(new_function, "PyCMethod_New", NULL)                                                                   \
    X(as_long, "PyLong_AsLong", NULL)                                                                        \
    X(retain, "Py_IncRef", NULL)                                                                             \
    X(release, "Py_DecRef", NULL)                                                                            \
    X(has_error, "PyErr_Occurred", NULL)                                                                     \
    X(clear_error, "PyErr_Clear", NULL)                                                                      \
    X(none, "_Py_NoneStruct", NULL)

enum {
    PYTHON_PATTERN_ROOM = 3072
};

struct python_description {
    struct python_layout layout;
#define PYTHON_IMPORT_MEMBER(member, name, newer_name) __u64 member;
    FOR_EACH_PYTHON_IMPORT(PYTHON_IMPORT_MEMBER)
    __u64 salt; /* differs whenever the patterns may */
    __u32 code_flags, is_free_threaded;
    /* For each step, the byte of its probe group and then its pattern with a NUL. A group of 0 ends them. */
    char patterns[PYTHON_PATTERN_ROOM];
};

_Static_assert(sizeof(struct python_description) <= 8 * HOOK_DESCRIPTION_WORDS, "python_description");

/*
 * The stub has a table of functions, `python_traps`, that do nothing but be probed. Each group has one of
 * every kind. They take a kind of step and a number, as ROLE_FRAME_ENTER explains.
 */
enum python_trap {
    PYTHON_TRAP_ENTER,
    PYTHON_TRAP_LEAVE,
    PYTHON_TRAP_NOTICE, /* the number is an enum python_notice */
    PYTHON_TRAP_COUNT
};

enum {
    PYTHON_TRAP_SIZE = 4
};

enum python_notice {
    PYTHON_LOOP_IS_TAKEN,
    PYTHON_MONITORING_FAILED,
    PYTHON_TOO_DEEP,
    PYTHON_MAY_BE_INLINED,
    PYTHON_NOTICE_COUNT
};
