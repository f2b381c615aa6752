/* The part of settings_validate() that is about the CA, policies, injection, guards and forwards. */
#pragma once

#include "config/settings.h"

void settings_validate_services(struct settings *settings);
