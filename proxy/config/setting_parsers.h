/* The kinds of value that a setting can have. */
#pragma once

#include "config/settings.h"

setting_parser parse_text, parse_word, parse_pem, parse_path, parse_readable_file, parse_scopes,
    parse_audiences, parse_vault_path, parse_vault_name, parse_address, parse_listen_address,
    parse_token_files, parse_wait_for, parse_parameters, parse_url, parse_base_url, parse_vault_address,
    parse_vault_token, parse_headers, parse_http_proxy, parse_statuses, parse_key_store;

/* To milliseconds. A period must be above zero, and a lifetime is at least a second. */
setting_parser parse_delay, parse_period, parse_lifetime;

setting_parser parse_rate, parse_connection_limit, parse_boolean, parse_debug, parse_log_level,
    parse_log_format, parse_profile, parse_grant, parse_client_auth, parse_key_algorithm;

enum token_profile { PROFILE_JWT, PROFILE_RFC9068 };
enum key_algorithm { KEYS_ES256, KEYS_RS256 };

/* The NAME in a KEY_STORE of secret:NAME; NULL for a path. */
const char *key_store_secret(const char *text);

/* Sets `listed[status]` for each in the list. The array has HTTP_STATUS_LIMIT elements. */
MUST_CHECK bool read_statuses(const char *text, bool *listed, struct error *error);

#define SCOPE_SEPARATORS ", \t\r\n"
#define LONGER_THAN_ROTATION \
    "it is longer than KEY_ROTATION (%s), so a token could outlive its key; shorten it, or raise that"
