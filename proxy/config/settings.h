/* The table of settings, and their values from the command line and the environment. */
#pragma once

#include "base/error.h"
#include "base/string_list.h"

/* Those of one part are kept together, for settings_are_sound() and for the groups of --help. */
enum setting_id {
    SETTING_LISTEN_ADDR,
    SETTING_PROBE_ADDR,
    SETTING_TLS_CERT_FILE,
    SETTING_TLS_KEY_FILE,
    SETTING_TLS_CLIENT_CA_FILE,
    SETTING_MAX_CONNECTIONS,
    SETTING_TRUST_FILE,
    SETTING_ALLOW_ANONYMOUS,
    SETTING_RATE_LIMIT,
    SETTING_SERVICE_METADATA_URL,
    SETTING_SERVICE_METADATA_FILE,
    SETTING_SERVICE_METADATA_CA_FILE,
    SETTING_SERVICE_METADATA_SELECT,
    SETTING_SERVICE_METADATA_REFRESH,
    SETTING_TOKEN_AUDIENCE,
    SETTING_KEY_STORE,
    SETTING_KEY_ROTATION,
    SETTING_KEY_ALGORITHM,
    SETTING_KEY_IMPORT_FILE,
    SETTING_KUBERNETES_SERVICE_HOST,
    SETTING_KUBERNETES_SERVICE_PORT,
    SETTING_KUBERNETES_CREDENTIALS_DIR,
    SETTING_SIGNING_KEY_FILE,
    SETTING_TRANSIT_KEY,
    SETTING_TRANSIT_MOUNT,
    SETTING_TRANSIT_PUBLISH_AHEAD,
    SETTING_SIGN_PATH,
    SETTING_ROLE,
    SETTING_TOKEN_ISSUER,
    SETTING_TOKEN_SUBJECT,
    SETTING_TOKEN_SCOPES,
    SETTING_TOKEN_TTL,
    SETTING_TOKEN_PROFILE,
    SETTING_TOKEN_FILE,
    SETTING_TOKEN_FILES,
    SETTING_OAUTH_TOKEN_URL,
    SETTING_OAUTH_ALLOW_HTTP,
    SETTING_OAUTH_GRANT,
    SETTING_OAUTH_IDENTITY_FILE,
    SETTING_OAUTH_CLIENT_ID,
    SETTING_OAUTH_CLIENT_SECRET_FILE,
    SETTING_OAUTH_CLIENT_AUTH,
    SETTING_OAUTH_CA_FILE,
    SETTING_OAUTH_PARAMS,
    SETTING_VAULT_ADDR,
    SETTING_VAULT_AGENT_ADDR,
    SETTING_VAULT_TOKEN_FILE,
    SETTING_VAULT_TOKEN,
    SETTING_VAULT_AUTH_ROLE,
    SETTING_VAULT_AUTH_MOUNT,
    SETTING_VAULT_AUTH_JWT_FILE,
    SETTING_VAULT_NAMESPACE,
    SETTING_VAULT_HEADERS,
    SETTING_VAULT_PROXY_ADDR,
    SETTING_VAULT_HTTP_PROXY,
    SETTING_VAULT_DISABLE_REDIRECTS,
    SETTING_VAULT_CACERT,
    SETTING_VAULT_CACERT_BYTES,
    SETTING_VAULT_CAPATH,
    SETTING_VAULT_CLIENT_CERT,
    SETTING_VAULT_CLIENT_KEY,
    SETTING_VAULT_TLS_SERVER_NAME,
    SETTING_VAULT_SKIP_VERIFY,
    SETTING_WAIT_FOR,
    SETTING_RETRY_INITIAL,
    SETTING_RETRY_MAX,
    SETTING_RETRY_STATUSES,
    SETTING_ISSUER_RETRY_INITIAL,
    SETTING_ISSUER_RETRY_MAX,
    SETTING_SIGNER_GRACE,
    SETTING_STARTUP_TIMEOUT,
    SETTING_SHUTDOWN_DELAY,
    SETTING_SHUTDOWN_TIMEOUT,
    SETTING_LOG_LEVEL,
    SETTING_LOG_FORMAT,
    SETTING_DEBUG,
    SETTING_COUNT,
};

/* Checks `text`, and gives its meaning as a number where it has one. */
typedef bool setting_parser(const char *text, int64_t *number, struct error *error);

struct setting {
    const char *name;
    const char *fallback; /* the default; NULL for none */
    setting_parser *parse;
    const char *help;
    bool only_if_used; /* it may be meant for another program, so it is parsed only once we need it */
};

extern const struct setting setting_table[SETTING_COUNT];

struct setting_value {
    char *text; /* trimmed; the default if not given; else NULL */
    int64_t number;
    bool given;
    bool from_flag;
    bool from_twin; /* its BAO_ variable */
    bool invalid;   /* it does not parse */
    bool rejected;  /* for that, or for any other error */
};

/* It starts zeroed. */
struct settings {
    const char *first_argument; /* borrowed; NULL if there is none */
    struct setting_value values[SETTING_COUNT];
    bool dev;
    bool once;               /* write the token files, and exit */
    bool one_token;          /* print one, and exit */
    struct strings errors;   /* each starts with the name of a setting or flag */
    struct strings warnings; /* the same, for what is accepted but looks unintended */
};

/* Reads the flags in the NULL-terminated `arguments`, then the environment. What is not a setting's flag is
 * added to `rest`, in order. */
void settings_read(struct settings *settings, char *const *arguments, struct strings *rest);
void settings_free(struct settings *settings);

PRINTF_LIKE(3)
void settings_add_error(struct settings *settings, const char *name, const char *format, ...);
PRINTF_LIKE(3)
void settings_add_warning(struct settings *settings, const char *name, const char *format, ...);
PRINTF_LIKE(3) void settings_reject(struct settings *settings, enum setting_id id, const char *format, ...);

/* settings_read() does this for all but those that are `only_if_used`. */
void settings_parse(struct settings *settings, enum setting_id id);

/* True if none from `first` to `last` is rejected. */
bool settings_are_sound(const struct settings *settings, enum setting_id first, enum setting_id last);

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

/* Such as --listen-addr. The caller frees it. */
char *setting_flag(const struct setting *setting);

/* clang-format off */
#define SETTING_TEXT(settings, id) ((const char *)(settings)->values[SETTING_##id].text)
#define SETTING_NUMBER(settings, id) ((settings)->values[SETTING_##id].number)
#define SETTING_GIVEN(settings, id) ((settings)->values[SETTING_##id].given)
/* clang-format on */
