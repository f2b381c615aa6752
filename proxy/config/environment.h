/* The variables that Go programs read, and that are not in our table of settings. */
#pragma once

#include "config/settings.h"

/* Adds a warning for each that we do not support, or that looks unintended. None repeats a secret. */
void environment_review(struct settings *settings);
