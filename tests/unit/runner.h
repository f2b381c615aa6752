#pragma once

#include <check.h>

/* Each test file defines this, and adds its tests to `tests`. */
void add_tests(TCase *tests);
