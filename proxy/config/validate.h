/* Whether the settings fit together. */
#pragma once

#include "config/settings.h"

/* Adds an error for each setting that is missing, or that contradicts another. Marks VAULT_TOKEN as
 * not given if another source of a token wins. */
void settings_validate(struct settings *settings);
