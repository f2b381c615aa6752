/* What the program can be asked to do. Each returns the exit code. */
#pragma once

#include "config/settings.h"

enum exit_code { EXIT_CLEAN = 0, EXIT_FAILED = 1, EXIT_BAD_SETTINGS = 2 };

/* `arguments` are those that are not settings, without the command's own name. */
typedef enum exit_code command(struct settings *settings, const struct strings *arguments);

command command_serve, command_check, command_explain, command_probe;

/* Parses the command line and runs the command that it names. */
enum exit_code run_command_line(char *const *arguments);

/* Adds an error for each of `arguments`. */
void refuse_arguments(struct settings *settings, const struct strings *arguments);

/* Writes the errors to standard error as plain lines, and returns whether there were any. */
bool print_errors(const struct settings *settings);
