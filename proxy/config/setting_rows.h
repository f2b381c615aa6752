/* Every setting: its name, its default, how it is read, and its help. Those of one part are kept together,
 * for settings_are_sound() and for the groups of --help. Whoever includes this defines ROW and ROW_IF_USED.
 * docs/configuration.md repeats each row, and a test holds the two together. */
ROW(LISTEN_ADDR, ":8080", .check = expect_listen_address,
    "The address that serves tokens, or none, which is the default beside a guard or forwards. With no host "
    "it takes IPv4 and IPv6.")
ROW(PROBE_ADDR, NULL, .check = expect_address,
    "A second address, which serves no tokens or gates. /statusz and /metrics then move there.")
ROW(TLS_CERT_FILE, NULL, .check = expect_readable_file,
    "PEM certificate chain that turns on TLS for LISTEN_ADDR.")
ROW(TLS_KEY_FILE, NULL, .check = expect_readable_file, "PEM private key of TLS_CERT_FILE.")
ROW(TLS_CLIENT_CA_FILE, NULL, .check = expect_readable_file,
    "Require a client certificate signed by one of these CAs.")
ROW(MAX_CONNECTIONS, "1024", .parse = parse_connection_limit,
    "The most connections that each listener keeps open.")
ROW(TRUST_FILE, NULL, .check = expect_trust_file,
    "JSON file of the issuers that are trusted, and the rules that say who gets what: a path, or "
    "configmap:NAME.")
ROW(ACCESS_POLICIES, "false", .parse = parse_boolean,
    "Watch the AccessPolicies of all namespaces. It needs the issuer in-cluster.")
ROW(ALLOW_ANONYMOUS, NULL, .parse = parse_boolean,
    "Whether callers who present no token get one: true or false.")
ROW(RATE_LIMIT, "100", .parse = parse_rate,
    "Tokens a second for each caller, with a burst of twice that. 0 turns it off.")

ROW(CA_STORE, NULL, .check = expect_key_store,
    "Where our own CA is kept, which certifies SECURE_ADDR and guards: secret:NAME, or a file's path.")
ROW(SECURE_ADDR, NULL, .check = expect_address,
    "One more address that serves tokens, over TLS with a certificate from that CA.")
ROW(SECURE_NAMES, NULL, .check = expect_server_names,
    "The DNS names and IP addresses in that certificate, separated by commas or spaces.")

ROW(INJECT_WEBHOOK, NULL, .check = expect_kubernetes_name,
    "Inject sidecars, on SECURE_ADDR, and keep the caBundle of this MutatingWebhookConfiguration.")
ROW(INJECT_IMAGE, NULL, .check = expect_word, "The image of injected sidecars.")
ROW(INJECT_ISSUER_URL, NULL, .check = expect_issuer_url,
    "The https URL at which injected sidecars reach SECURE_ADDR.")

ROW(SERVICE_METADATA_URL, NULL, .check = expect_url,
    "URL of a service list in NVCF's format, which names the audiences.")
ROW(SERVICE_METADATA_FILE, NULL, .check = expect_path, "The service list as a file, instead of a URL.")
ROW(SERVICE_METADATA_CA_FILE, NULL, .check = expect_readable_file,
    "PEM CAs for SERVICE_METADATA_URL, instead of the system's.")
ROW(SERVICE_METADATA_SELECT, NULL, .check = expect_text,
    "Name or id of the service in that list. Unset means nvcf-api, or else the only one.")
ROW(SERVICE_METADATA_REFRESH, "5m", .parse = parse_period, "How often the service list is read again.")
ROW(TOKEN_AUDIENCE, NULL, .check = expect_audiences,
    "The aud claim: the names of the services that tokens are for, separated by commas or spaces.")

ROW(KEY_STORE, NULL, .check = expect_key_store,
    "Selects the managed signer, whose keys rotate by themselves: secret:NAME, or a file's path.")
ROW_IF_USED(KEY_ROTATION, "168h", .parse = parse_lifetime,
            "How long each managed key signs. No token may live longer.")
ROW_IF_USED(KEY_ALGORITHM, "ES256", .either = key_algorithms,
            "The algorithm of new managed keys: ES256 or RS256.")
ROW_IF_USED(KEY_IMPORT_FILE, NULL, .check = expect_readable_file,
            "A SIGNING_KEY_FILE whose keys an empty KEY_STORE starts with.")
ROW_IF_USED(KUBERNETES_SERVICE_HOST, NULL, .check = expect_word,
            "The API server, for a Secret and the in-cluster issuer. Kubernetes sets it.")
ROW_IF_USED(KUBERNETES_SERVICE_PORT, "443", .check = expect_word,
            "The API server's port. Kubernetes sets it.")
ROW_IF_USED(KUBERNETES_CREDENTIALS_DIR, "/var/run/secrets/kubernetes.io/serviceaccount", .check = expect_path,
            "The directory with the pod's token, ca.crt and namespace.")

ROW(SIGNING_KEY_FILE, NULL, .check = expect_readable_file,
    "Selects the key signer: PEM keys, of which the first signs and all are published.")
ROW(TRANSIT_KEY, NULL, .check = expect_vault_name,
    "Selects the transit signer: the name of a Vault Transit key.")
ROW(TRANSIT_MOUNT, "transit", .check = expect_vault_path, "Where the Transit engine is mounted.")
ROW(TRANSIT_PUBLISH_AHEAD, "30m", .parse = duration_read,
    "How long a new Transit version is published before it signs.")
ROW(SIGN_PATH, NULL, .check = expect_vault_path,
    "Selects the plugin signer: the sign path of Vault's JWT plugin.")
ROW(ROLE, "admin-issuer-proxy", .check = expect_vault_name, "The plugin's role for anonymous callers.")

ROW(TOKEN_ISSUER, NULL, .check = expect_base_url,
    "The iss claim: the URL at which verifiers reach the proxy and find its keys.")
ROW(TOKEN_SUBJECT, "admin-issuer-proxy", .check = expect_text, "The sub claim for anonymous callers.")
ROW(TOKEN_SCOPES, "admin", .check = expect_scopes,
    "Scopes for anonymous callers, separated by commas or spaces.")
ROW(TOKEN_TTL, "1h", .parse = parse_lifetime,
    "Token lifetime for anonymous callers, and for rules that name none.")
ROW(TOKEN_PROFILE, "jwt", .either = profiles, "jwt, or rfc9068 for the type at+jwt and a client_id claim.")

ROW(TOKEN_FILE, NULL, .check = expect_path, "Keep a valid token in this file.")
ROW(TOKEN_FILES, NULL, .check = expect_token_files,
    "Keep several files: a JSON list of objects with path, format, mode, scopes and audiences.")

ROW(GUARD_SERVICE, NULL, .check = expect_service_name,
    "Guard this service, named NAMESPACE/NAME. It needs ISSUER_URL.")
ROW(GUARD_ADDR, NULL, .check = expect_addresses,
    "The addresses that the guard listens on, separated by commas.")
ROW(GUARD_UPSTREAM, NULL, .check = expect_origin, "The application, as an http URL with no path.")
ROW(GUARD_HOST, NULL, .check = expect_host,
    "Replaces the Host header, for an application that accepts only localhost.")
ROW(GUARD_LINK_LOCAL, "false", .parse = parse_boolean,
    "Also listen on the link-local IPv6 addresses, so that the application cannot be reached there.")
ROW(GUARD_LOG, "first", .either = guard_logs,
    "first logs each token's first admission, and all logs every request.")
ROW(APP_PROBES, NULL, .check = expect_app_probes,
    "The application's probes, to repeat against loopback at /app-probes/N on PROBE_ADDR: a JSON list.")
ROW(FORWARDS, NULL, .check = expect_forwards,
    "Loopback ports that add a token: a JSON list of objects with listen, url, and usually service.")

ROW(ISSUER_URL, NULL, .check = expect_issuer_url,
    "The URL of a central proxy. It stands for OAUTH_TOKEN_URL, and has revoked tokens replaced.")
ROW(TOKEN_CHECK_INTERVAL, "60s", .parse = parse_period,
    "How often ISSUER_URL is asked whether a held token is still good.")
ROW(OAUTH_TOKEN_URL, NULL, .check = expect_url,
    "Selects the oauth signer: the token endpoint of a central proxy, or of any OAuth server.")
ROW_IF_USED(OAUTH_ALLOW_HTTP, "false", .parse = parse_boolean,
            "Allow that URL to be plain http on a host other than loopback.")
ROW_IF_USED(OAUTH_GRANT, "token-exchange", .parse = parse_grant,
            "The grant type: token-exchange, client-credentials or jwt-bearer.")
ROW_IF_USED(OAUTH_IDENTITY_FILE, NULL, .check = expect_path,
            "File with the JWT that proves this pod's identity. It is read for each request.")
ROW_IF_USED(OAUTH_CLIENT_ID, NULL, .check = expect_text, "The client's id, if the server wants one.")
ROW_IF_USED(OAUTH_CLIENT_SECRET_FILE, NULL, .check = expect_path, "File with the client's secret.")
ROW_IF_USED(OAUTH_CLIENT_AUTH, "basic", .either = client_auths,
            "How that secret is sent: basic for HTTP Basic, or post for the form.")
ROW_IF_USED(OAUTH_CA_FILE, NULL, .check = expect_readable_file,
            "PEM CAs for that URL and for guarded services, instead of the system's.")
ROW_IF_USED(OAUTH_PARAMS, NULL, .check = expect_parameters,
            "Form-encoded parameters to add to the request, or to replace those of the same name.")

ROW(VAULT_ADDR, NULL, .check = expect_vault_address, "Address of Vault or OpenBao: http, https or unix.")
ROW_IF_USED(VAULT_AGENT_ADDR, NULL, .check = expect_vault_address,
            "Address of a Vault Agent, which wins over VAULT_ADDR.")
ROW(VAULT_TOKEN_FILE, "/vault/secrets/token", .check = expect_path,
    "File with the Vault token, kept by an agent. none sends no token, for a vault proxy that adds its "
    "own.")
ROW_IF_USED(VAULT_TOKEN, NULL, .check = expect_vault_token,
            "The Vault token, if there is no token file or login. Other users can see a flag, so use the "
            "variable.")
ROW(VAULT_AUTH_ROLE, NULL, .check = expect_word,
    "Log in to Vault as this role, instead of reading a token file.")
ROW(VAULT_AUTH_MOUNT, "kubernetes", .check = expect_vault_path, "Mount of the Kubernetes or JWT auth method.")
ROW(VAULT_AUTH_JWT_FILE, "/var/run/secrets/kubernetes.io/serviceaccount/token", .check = expect_path,
    "File with the JWT for that login.")
ROW(VAULT_NAMESPACE, NULL, .check = expect_word, "Vault namespace.")
ROW_IF_USED(VAULT_HEADERS, NULL, .check = expect_headers,
            "More headers for each call to Vault, as a JSON object of strings.")
ROW_IF_USED(VAULT_PROXY_ADDR, NULL, .check = expect_http_proxy,
            "HTTP proxy for each call to Vault, whatever HTTP_PROXY and NO_PROXY say.")
ROW_IF_USED(VAULT_HTTP_PROXY, NULL, .check = expect_http_proxy,
            "An older name of VAULT_PROXY_ADDR, used only if that is unset.")
ROW_IF_USED(VAULT_DISABLE_REDIRECTS, "false", .parse = parse_boolean, "Do not follow a standby's redirect.")
ROW(VAULT_CACERT, NULL, .check = expect_path, "PEM file of the CAs for Vault, instead of the system's.")
ROW(VAULT_CACERT_BYTES, NULL, .check = expect_pem, "The CAs for Vault as PEM text, if VAULT_CACERT is unset.")
ROW(VAULT_CAPATH, NULL, .check = expect_path,
    "A directory of CA files, if VAULT_CACERT and VAULT_CACERT_BYTES are unset.")
ROW(VAULT_CLIENT_CERT, NULL, .check = expect_path, "PEM file of the client certificate for Vault.")
ROW(VAULT_CLIENT_KEY, NULL, .check = expect_path, "PEM file of that certificate's private key.")
ROW(VAULT_TLS_SERVER_NAME, NULL, .check = expect_word, "The name that Vault's certificate must have.")
ROW(VAULT_SKIP_VERIFY, "false", .parse = parse_boolean, "Do not verify Vault's certificate. Unsafe.")

ROW(WAIT_FOR, NULL, .check = wait_for_check,
    "Issue nothing until these have answered: http, https and tcp URLs, separated by commas.")
ROW(RETRY_INITIAL, "1s", .parse = parse_period,
    "The first delay before a dependency is tried again. It doubles each time.")
ROW(RETRY_MAX, "10s", .parse = parse_period, "The cap at which that delay stops doubling.")
ROW(RETRY_STATUSES, NULL, .check = expect_statuses,
    "More HTTP statuses to wait out, from any dependency, separated by commas or spaces.")
ROW(ISSUER_RETRY_INITIAL, "5s", .parse = parse_period,
    "The same first delay for issuers that resolve in the background or on demand.")
ROW(ISSUER_RETRY_MAX, "5m", .parse = parse_period, "The cap at which that delay stops doubling.")
ROW(SIGNER_GRACE, "30s", .parse = duration_read, "How long the signer may fail before /readyz does.")
ROW(STARTUP_TIMEOUT, NULL, .parse = duration_read,
    "Exit 1 if the proxy is not ready after this long. Unset or 0 means no limit.")
ROW(SHUTDOWN_DELAY, "0s", .parse = duration_read, "How long to keep serving, unready, after SIGTERM.")
ROW(SHUTDOWN_TIMEOUT, "5s", .parse = duration_read, "How long requests in flight may take after that.")

ROW(LOG_LEVEL, "info", .parse = parse_log_level,
    "One of debug, info, warn and error. Above info there are no audit lines of issued tokens.")
ROW(LOG_FORMAT, NULL, .either = log_formats,
    "json or text. Unset means text on a terminal, and json elsewhere.")
ROW(DEBUG, NULL, .parse = parse_debug, "true means LOG_LEVEL=debug, unless that is set.")
