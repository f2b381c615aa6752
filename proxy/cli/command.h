/* What the program can be asked to do. Each command has a file of its own, and main.c lists them. */
#pragma once

#include <stdio.h>

#include "config/settings.h"

enum exit_code { EXIT_CLEAN = 0, EXIT_FAILED = 1, EXIT_BAD_SETTINGS = 2 };

struct command {
    const char *name;
    const char *arguments; /* as the usage line shows them */
    const char *summary;
    const char *help;
    const enum setting_id *settings; /* to list in its help, up to SETTING_COUNT; NULL for none */
    /* `arguments` are those that are not settings, without the command's own name. */
    enum exit_code (*run)(struct settings *settings, const struct strings *arguments);
};

extern const struct command serve_command, token_command, check_command, explain_command, test_command,
    rotate_command, probe_command;
