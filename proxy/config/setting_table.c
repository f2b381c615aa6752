#include "config/setting_parsers.h"

#define ROW(id, fallback, parser, help) [SETTING_##id] = { #id, fallback, parser, help }

/* docs/configuration.md repeats each row, and a test holds the two together. */
const struct setting setting_table[SETTING_COUNT] = {
    ROW(LISTEN_ADDR, ":8080", parse_address, "Where tokens are served. No host means IPv4 and IPv6."),
    ROW(PROBE_ADDR, NULL, parse_address,
        "A second listener with the probe routes only; /statusz and /metrics then live only there."),
    ROW(TLS_CERT_FILE, NULL, parse_readable_file, "PEM certificate chain that turns on TLS for LISTEN_ADDR."),
    ROW(TLS_KEY_FILE, NULL, parse_readable_file, "PEM private key of TLS_CERT_FILE."),
    ROW(TLS_CLIENT_CA_FILE, NULL, parse_readable_file,
        "Require a client certificate signed by one of these CAs."),
    ROW(MAX_CONNECTIONS, "1024", parse_connection_limit, "Open connections per listener."),
    ROW(TRUST_FILE, NULL, parse_readable_file,
        "JSON file of the issuers and rules that callers are checked by."),
    ROW(ALLOW_ANONYMOUS, NULL, parse_boolean, "Whether callers who show no token get one: true or false."),
    ROW(RATE_LIMIT, "100", parse_rate, "Tokens a second per caller, with a burst of twice that; 0 is off."),

    ROW(SERVICE_METADATA_URL, NULL, parse_url, "URL of the service list."),
    ROW(SERVICE_METADATA_FILE, NULL, parse_path, "The service list as a file, instead of a URL."),
    ROW(SERVICE_METADATA_CA_FILE, NULL, parse_readable_file,
        "PEM CAs for SERVICE_METADATA_URL, instead of the system's."),
    ROW(SERVICE_METADATA_SELECT, NULL, parse_text,
        "Name or id of the service. Unset: nvcf-api if listed, else the only one."),
    ROW(SERVICE_METADATA_REFRESH, "5m", parse_period, "How often the service list is read again."),

    ROW(SIGNING_KEY_FILE, NULL, parse_readable_file,
        "Selects the key signer: PEM keys, of which the first signs and all are published."),
    ROW(TRANSIT_KEY, NULL, parse_vault_name, "Selects the transit signer: the name of a Vault Transit key."),
    ROW(TRANSIT_MOUNT, "transit", parse_vault_path, "Where the Transit engine is mounted."),
    ROW(SIGN_PATH, NULL, parse_vault_path, "Selects the plugin signer: the sign path of Vault's JWT plugin."),
    ROW(ROLE, "admin-issuer-proxy", parse_vault_name, "The plugin's role for anonymous callers."),
    ROW(SIGNER_GRACE, "30s", parse_delay, "How long the signer may fail before /readyz does."),

    ROW(TOKEN_ISSUER, NULL, parse_base_url,
        "The iss claim, and the base URL of our discovery document. Needed by the key and transit signers."),
    ROW(TOKEN_SUBJECT, "admin-issuer-proxy", parse_text, "The sub claim for anonymous callers."),
    ROW(TOKEN_SCOPES, "admin", parse_scopes, "Scopes for anonymous callers, separated by commas or spaces."),
    ROW(TOKEN_TTL, "1h", parse_lifetime,
        "Token lifetime for anonymous callers, and for rules that name none."),

    ROW(VAULT_ADDR, NULL, parse_vault_address, "Address of Vault or OpenBao: http, https or unix."),
    ROW(VAULT_TOKEN_FILE, "/vault/secrets/token", parse_path, "File with the Vault token, kept by an agent."),
    ROW(VAULT_AUTH_ROLE, NULL, parse_word, "Log in to Vault as this role, instead of reading a token file."),
    ROW(VAULT_AUTH_MOUNT, "kubernetes", parse_vault_path, "Mount of the Kubernetes or JWT auth method."),
    ROW(VAULT_AUTH_JWT_FILE, "/var/run/secrets/kubernetes.io/serviceaccount/token", parse_path,
        "File with the JWT that we log in with."),
    ROW(VAULT_NAMESPACE, NULL, parse_word, "Vault namespace."),
    ROW(VAULT_CACERT, NULL, parse_path, "PEM file of the CAs for Vault, instead of the system's."),
    ROW(VAULT_CACERT_BYTES, NULL, parse_pem, "Those CAs as PEM text, if VAULT_CACERT is unset."),
    ROW(VAULT_CAPATH, NULL, parse_path, "A directory of such PEM files, if neither is set."),
    ROW(VAULT_CLIENT_CERT, NULL, parse_path, "PEM file of the client certificate for Vault."),
    ROW(VAULT_CLIENT_KEY, NULL, parse_path, "PEM file of its private key."),
    ROW(VAULT_TLS_SERVER_NAME, NULL, parse_word, "The name that Vault's certificate must have."),
    ROW(VAULT_SKIP_VERIFY, "false", parse_boolean, "Do not verify Vault's certificate. Unsafe."),

    ROW(RETRY_INITIAL, "1s", parse_period, "First delay for the metadata, the signer and required issuers."),
    ROW(RETRY_MAX, "10s", parse_period, "The cap at which that delay stops doubling."),
    ROW(ISSUER_RETRY_INITIAL, "5s", parse_period, "First delay for background and on-demand issuers."),
    ROW(ISSUER_RETRY_MAX, "5m", parse_period, "The cap at which that delay stops doubling."),
    ROW(STARTUP_TIMEOUT, NULL, parse_delay, "Exit 1 if not ready by then. Unset or 0: wait for ever."),
    ROW(SHUTDOWN_DELAY, "0s", parse_delay, "How long to keep serving, unready, after SIGTERM."),
    ROW(SHUTDOWN_TIMEOUT, "5s", parse_delay, "How long requests in flight may take after that."),

    ROW(LOG_LEVEL, "info", parse_log_level, "One of debug, info, warn and error."),
    ROW(LOG_FORMAT, NULL, parse_log_format, "json or text. Unset: text on a terminal, else json."),
    ROW(DEBUG, NULL, parse_debug, "true means LOG_LEVEL=debug, unless that is set."),
};
