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

/* Adds an error for each of `arguments`. */
void settings_refuse_arguments(struct settings *settings, const struct strings *arguments);

/* Whether a command's one flag, which has no value, is there. Any other argument is an error. */
bool settings_take_switch(struct settings *settings, const struct strings *arguments, const char *name);

/* A flag of one command, which may be repeated. */
struct command_flag {
    const char *name;
    struct strings *values;
    const char *separators; /* between several values in one */
};

/* `flags` ends with a zeroed one. Any other argument is an error. */
void settings_read_command_flags(struct settings *settings, const struct strings *arguments,
                                 const struct command_flag *flags);

/* Writes the errors to standard error as plain lines, and returns whether there were any. */
bool settings_print_errors(const struct settings *settings);

extern const struct command serve_command, token_command, check_command, explain_command, test_command,
    rotate_command, probe_command;
