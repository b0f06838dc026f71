/* Which of PyTorch's operators are steps, and how their entries are named. */
#pragma once

#include <stddef.h>

/* Every entry's symbol begins with this. */
#define PYTORCH_ENTRY_PREFIX "_ZN2at4_ops"

size_t pytorch_operator_count(void);
/* The name, without "aten::", of the chosen operator of which this is an overload's entry; or NULL. */
const char *pytorch_operator_of(const char *symbol);
