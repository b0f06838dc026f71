/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* cmocka has a fail() of its own. */
#undef fail
#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)
