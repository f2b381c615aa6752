/* --help, on standard output. */
#pragma once

#include "cli/command.h"

/* The commands, and every setting by task. */
void help_write(const struct command *const *commands, size_t count);

void help_write_command(const struct command *command);
