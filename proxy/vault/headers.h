/* VAULT_HEADERS: what a gateway before Vault wants to see on each call. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"

/* Adds a line for each member of the JSON object. The error never repeats a value, which may be a secret. */
MUST_CHECK bool vault_headers_parse(const char *json, struct strings *lines, struct error *error);
