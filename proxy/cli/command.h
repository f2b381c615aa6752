/* What the program can be asked to do. main.c has the table of commands. */
#pragma once

#include "config/settings.h"

enum exit_code { EXIT_CLEAN = 0, EXIT_FAILED = 1, EXIT_BAD_SETTINGS = 2 };

/* `arguments` are those that are not settings, without the command's own name. */
typedef enum exit_code command(struct settings *settings, const struct strings *arguments);

command command_serve, command_token, command_check, command_explain, command_test, command_rotate,
    command_probe;
