/* The kinds of value that a setting can have. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "net/address.h"
#include "policy/decision.h"

typedef bool setting_check(const char *text, struct error *error);

setting_check expect_text, expect_word, expect_pem, expect_path, expect_readable_file, expect_scopes,
    expect_audiences, expect_vault_path, expect_vault_name, expect_address, expect_listen_address,
    expect_parameters, expect_url, expect_base_url, expect_vault_address, expect_vault_token, expect_headers,
    expect_http_proxy, expect_statuses, expect_key_store, expect_service_name, expect_addresses,
    expect_origin, expect_host, expect_issuer_url, expect_server_names, expect_trust_file,
    expect_kubernetes_name;

/* Checks `text`, and gives its meaning as a number. */
typedef bool setting_parser(const char *text, int64_t *number, struct error *error);

/* To milliseconds. A period must be above zero, and a lifetime is at least a second. */
setting_parser parse_period, parse_lifetime;

setting_parser parse_rate, parse_connection_limit, parse_boolean, parse_debug, parse_log_level, parse_grant;

/* To the position of `text` in `words`, which are two and a NULL. */
MUST_CHECK bool parse_either(const char *text, const char *const *words, int64_t *number,
                             struct error *error);

enum token_profile { PROFILE_JWT, PROFILE_RFC9068 };
enum guard_logging { LOG_FIRST_ADMISSION, LOG_EVERY_REQUEST };
enum key_algorithm { KEYS_ES256, KEYS_RS256 };

/* The NAME in a KEY_STORE or CA_STORE of secret:NAME; NULL for a path. */
const char *key_store_secret(const char *text);

/* The NAME in a TRUST_FILE of configmap:NAME; NULL for a path. */
const char *trust_file_config_map(const char *text);

/* For a certificate: each once, names in lower case, and addresses without brackets. */
MUST_CHECK bool read_server_names(const char *text, struct strings *out, struct error *error);

/* Sets `listed[status]` for each in the list. The array has HTTP_STATUS_LIMIT elements. */
MUST_CHECK bool read_statuses(const char *text, bool *listed, struct error *error);

enum { MAX_ADDRESSES = 8 };

struct address_list {
    struct address items[MAX_ADDRESSES];
    size_t count;
};

/* Separated by commas. Several IP addresses in one pair of brackets share a port, as in
 * [10.0.0.1,fd00::1]:8080, since Kubernetes gives a pod's addresses as one such list. */
MUST_CHECK bool read_addresses(const char *text, struct address_list *out, struct error *error);

/* True if they are the same, and ask for a fixed port. */
bool addresses_collide(const struct address *one, const struct address *other);

/* Of 1 to `most` entries. `of_what` ends the error. `*out` starts as NULL, and is the caller's in any case.
 */
MUST_CHECK bool read_json_list(const char *json, size_t most, const char *of_what, json_object **out,
                               struct error *error);

/* The `scopes` and `audiences` of an entry of such a list. */
MUST_CHECK bool read_token_request(json_object *entry, struct token_request *out, struct error *error);

#define SCOPE_SEPARATORS ", \t\r\n"
