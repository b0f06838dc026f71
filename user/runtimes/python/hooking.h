/* The probes and the description that the stub's hooks in CPython need. See abi/hook_interpreter.h. */
#pragma once

#include "probes/planner.h"
#include "runtimes/python/hooks.h"
#include "runtimes/python/layout.h"

/* These are members of struct interpreter_type. */
int python_check_step(const char *pattern);
void python_plan_loans(struct planner *planner);
void python_plan_step(struct planner *planner, const struct step_spec *spec);

/* Fails, with a clause, if the file lacks something that the stub calls. */
int python_check_imports(struct binary *binary);
void python_describe_hooks(struct binary *binary, const struct python_build *build, uint64_t bias,
                           const struct probe_request *request, struct python_description *description);
