#include "config/setting_parsers.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/pem.h"
#include "base/utf8.h"
#include "http_client/http_proxy.h"
#include "jose/claims.h"
#include "kube/cluster.h"
#include "net/address.h"
#include "policy/services.h"
#include "sign/oauth.h"
#include "vault/http.h"
#include "vault/token.h"

bool expect_text(const char *text, struct error *error)
{
    return utf8_is_printable(text) || fail(error, "it must be one line of UTF-8 text");
}

bool expect_word(const char *text, struct error *error)
{
    return is_visible_word(text) || fail(error, "\"%.80s\" must be ASCII without spaces", text);
}

bool expect_pem(const char *text, struct error *error)
{
    OWNED_PEM contents = { 0 };
    return pem_parse(text, &contents, error);
}

/* Errors repeat a path, so a secret that was pasted in its place must not get that far. */
bool expect_path(const char *text, struct error *error)
{
    static const char *const token_starts[] = { "hvs.", "hvb.", "s.", "b.", "eyJ" };
    bool secret = strstr(text, "-----BEGIN") != NULL;
    const char *bare = text + strspn(text, "\"'");
    for (size_t i = 0; i < COUNT_OF(token_starts); i++)
        secret = secret || (starts_with(bare, token_starts[i]) && !strchr(text, '/') && strlen(text) >= 24);
    if (secret)
        return fail(error, "it must be the path of a file, not its contents");
    return expect_text(text, error);
}

bool expect_readable_file(const char *text, struct error *error)
{
    OWNED_TEXT contents = { 0 };
    /* A pipe is left to its reader, as the command is not known yet. */
    return expect_path(text, error) &&
           (file_is_pipe(text) || file_read(text, FILE_MAX_SIZE, &contents, error));
}

static const char *name_after(const char *kind, const char *text)
{
    size_t length = strlen(kind);
    return strncasecmp(text, kind, length) == 0 ? text + length + strspn(text + length, " ") : NULL;
}

const char *key_store_secret(const char *text)
{
    return name_after("secret:", text);
}

const char *trust_file_config_map(const char *text)
{
    return name_after("configmap:", text);
}

bool expect_trust_file(const char *text, struct error *error)
{
    const char *name = trust_file_config_map(text);
    if (!name)
        return expect_readable_file(text, error);
    return is_kubernetes_name(name) ||
           fail(error, "write configmap:NAME, in lower case and with no namespace; the pod's own is used");
}

bool expect_kubernetes_name(const char *text, struct error *error)
{
    return is_kubernetes_name(text) ||
           fail(error, "\"%.80s\" is not an object's name; use lower-case letters, digits, - and .", text);
}

bool expect_key_store(const char *text, struct error *error)
{
    const char *secret = key_store_secret(text);
    if (secret)
        return is_kubernetes_name(secret) ||
               fail(error, "write secret:NAME, in lower case and with no namespace; the pod's own is used");
    /* A typo would otherwise put new keys into a file of that name, and each replica would have its own. */
    size_t first = strcspn(text, "/");
    if (is_quoted(text) || memchr(text, ':', first) || starts_with(text, "secret/") ||
        starts_with(text, "secrets/"))
        return fail(error, "write secret:NAME or a file's path, with ./ before a path that could be either");
    return expect_path(text, error);
}

/* RFC 1123 section 2.1. A last label of digits would be a mistyped address. */
static bool is_host_name(const char *name)
{
    for (const char *label = name; strlen(name) <= 253;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-");
        if (length == 0 || length > 63 || label[0] == '-' || label[length - 1] == '-')
            return false;
        if (label[length] != '.')
            return !label[length] && strspn(label, "0123456789") < length;
        label += length + 1;
    }
    return false;
}

bool read_server_names(const char *text, struct strings *out, struct error *error)
{
    enum { MAX_NAMES = 32 };
    OWNED_STRINGS typed = { 0 };
    strings_add_split(&typed, text, SCOPE_SEPARATORS);
    if (typed.count == 0 || typed.count > MAX_NAMES)
        return fail(error, "it must have from 1 to %d names", MAX_NAMES);
    for (size_t i = 0; i < typed.count; i++) {
        const char *item = typed.items[i];
        size_t length = strlen(item);
        bool bracketed = item[0] == '[' && item[length - 1] == ']';
        OWNED_STRING name = must_have(bracketed ? strndup(item + 1, length - 2)
                                                : strndup(item, length - (item[length - 1] == '.')));
        for (char *at = name; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        struct in6_addr unused;
        if (inet_pton(AF_INET6, name, &unused) != 1 &&
            (bracketed || (inet_pton(AF_INET, name, &unused) != 1 && !is_host_name(name))))
            return fail(error,
                        "\"%.80s\" is not a DNS name or an IP address; write it with no scheme, port or "
                        "wildcard, as in issuer.example,10.0.0.1",
                        item);
        if (!strings_contain(out, name))
            strings_add(out, name);
    }
    return true;
}

bool expect_server_names(const char *text, struct error *error)
{
    OWNED_STRINGS names = { 0 };
    return read_server_names(text, &names, error);
}

bool expect_scopes(const char *text, struct error *error)
{
    OWNED_STRINGS scopes = { 0 };
    strings_add_split(&scopes, text, SCOPE_SEPARATORS);
    for (size_t i = 0; i < scopes.count; i++)
        if (!is_scope_token(scopes.items[i]))
            return fail(error, "%.80s is not a scope; write ASCII names without quotes, as in read,write",
                        scopes.items[i]);
    return scopes.count > 0 || fail(error, "it names no scope");
}

bool expect_audiences(const char *text, struct error *error)
{
    OWNED_STRINGS names = { 0 };
    strings_add_split(&names, text, SCOPE_SEPARATORS);
    for (size_t i = 0; i < names.count; i++)
        if (!utf8_is_inert(names.items[i]) || is_quoted(names.items[i]) || strchr(names.items[i], '"'))
            return fail(error, "%.80s is not an audience; write names without quotes, as in api,reports",
                        names.items[i]);
    return names.count > 0 || fail(error, "it names no audience");
}

bool expect_vault_path(const char *text, struct error *error)
{
    return is_plain_path(text) ||
           fail(error, "\"%.80s\" is not a Vault path; use letters, digits, - _ . and slashes", text);
}

bool expect_vault_name(const char *text, struct error *error)
{
    return is_plain_name(text) || fail(error, "\"%.80s\" is not a name; use letters, digits and - _ .", text);
}

bool expect_address(const char *text, struct error *error)
{
    struct address address;
    return address_parse(text, &address, error) || fail(error, "\"%.80s\": %s", text, error->text);
}

bool expect_listen_address(const char *text, struct error *error)
{
    return strcasecmp(text, "none") == 0 || expect_address(text, error);
}

bool addresses_collide(const struct address *one, const struct address *other)
{
    struct address_text text = address_format(one);
    return !same_string(strrchr(text.text, ':'), ":0") && same_string(text.text, address_format(other).text);
}

static bool add_address(const char *text, struct address_list *out, struct error *error)
{
    if (out->count == MAX_ADDRESSES)
        return fail(error, "it may have at most %d addresses", MAX_ADDRESSES);
    struct address *address = &out->items[out->count++];
    if (!address_parse(text, address, error))
        return fail(error, "\"%.80s\": %s", text, error->text);
    for (const struct address *earlier = out->items; earlier < address; earlier++)
        if (addresses_collide(earlier, address))
            return fail(error, "%s is listed twice", address_format(address).text);
    return true;
}

bool read_addresses(const char *text, struct address_list *out, struct error *error)
{
    static const char separators[] = ", \t\r\n";
    while (*(text += strspn(text, separators))) {
        const char *bracket = *text == '[' ? strchr(text, ']') : NULL;
        const char *rest = bracket ? bracket + 1 : text;
        OWNED_STRING last = must_have(strndup(rest, strcspn(rest, separators)));
        OWNED_STRING inside = must_have(strndup(text + 1, bracket ? (size_t)(bracket - text - 1) : 0));
        OWNED_STRINGS hosts = { 0 };
        strings_add_split(&hosts, inside, separators);
        if (bracket && (hosts.count == 0 || *last != ':'))
            return fail(error, "brackets hold IP addresses, and a port follows them, as in [fd00::1]:8080");
        for (size_t i = 0; i < hosts.count; i++) {
            OWNED_STRING one =
                string_format(strchr(hosts.items[i], ':') ? "[%s]%s" : "%s%s", hosts.items[i], last);
            if (!add_address(one, out, error))
                return false;
        }
        if (!bracket && !add_address(last, out, error))
            return false;
        text = rest + strlen(last);
    }
    return out->count > 0 || fail(error, "it names no address");
}

bool expect_addresses(const char *text, struct error *error)
{
    return read_addresses(text, &(struct address_list){ .count = 0 }, error);
}

bool expect_service_name(const char *text, struct error *error)
{
    return is_service_name(text) ||
           fail(error, "\"%.80s\" is not a service's name; write " SERVICE_NAME_FORM, text);
}

bool expect_host(const char *text, struct error *error)
{
    return (is_visible_word(text) && !strpbrk(text, "/?#@,\\\"'")) ||
           fail(error, "it must be a host and perhaps a port, as in localhost:8080");
}

bool expect_parameters(const char *text, struct error *error)
{
    OWNED_FORM form = { 0 };
    if (!expect_text(text, error) || !form_parse(text, &form, error))
        return false;
    for (size_t i = 0; i < form.names.count; i++)
        if (!is_visible_word(form.names.items[i]) || strpbrk(form.names.items[i], "{\"") ||
            !strchr(text, '='))
            return fail(error,
                        "it must be form-encoded, as in resource=https://api.example&connector_id=k8s");
    return true;
}

bool expect_url(const char *text, struct error *error)
{
    OWNED_URL url = { 0 };
    return url_parse(text, &url, error);
}

bool expect_base_url(const char *text, struct error *error)
{
    return expect_url(text, error) &&
           (url_is_bare(text) || fail(error, "the URL may not have a user, a query or a fragment"));
}

bool expect_origin(const char *text, struct error *error)
{
    if (!expect_base_url(text, error))
        return false;
    OWNED_STRING path = url_path(text);
    return !*path || fail(error, "the URL may not have a path, since each request keeps its own");
}

bool expect_issuer_url(const char *text, struct error *error)
{
    if (!expect_base_url(text, error))
        return false;
    OWNED_STRING path = url_path(text);
    const char *route = strstr(path, "/token");
    return !(same_string(route, "/token") || same_string(route, "/token/exchange")) ||
           fail(error, "it names the issuer, and not its token endpoint; remove %s", route);
}

bool expect_vault_address(const char *text, struct error *error)
{
    if (starts_with(text, "unix:///"))
        return true;
    if (starts_with(text, "unix:"))
        return fail(error, "a socket needs an absolute path, as in unix:///run/vault.sock");
    return expect_url(text, error) &&
           (!strpbrk(text, "?#") || fail(error, "the URL may not have a query or a fragment"));
}

bool expect_vault_token(const char *text, struct error *error)
{
    if (!vault_vet_credential(text, error))
        return fail(error, "the token %s", error->text);
    return is_visible_word(text) || fail(error, "it must be the bare token, in ASCII without spaces");
}

bool expect_headers(const char *text, struct error *error)
{
    OWNED_STRINGS lines = { 0 };
    OWNED_STRINGS skipped = { 0 };
    return vault_headers_parse(text, &lines, &skipped, error);
}

bool expect_http_proxy(const char *text, struct error *error)
{
    OWNED_URL hop = { 0 };
    return http_proxy_parse(text, "80", &hop) || fail(error, "the URL is malformed; " HTTP_PROXY_FORM);
}

bool read_statuses(const char *text, bool *listed, struct error *error)
{
    OWNED_STRINGS words = { 0 };
    strings_add_split(&words, text, SCOPE_SEPARATORS);
    for (size_t i = 0; i < words.count; i++) {
        const char *word = words.items[i];
        long status = word[strspn(word, "0123456789")] ? 0 : strtol(word, NULL, 10);
        if (status < 300 || status >= HTTP_STATUS_LIMIT)
            return fail(error, "\"%.80s\" is not an HTTP status from 300 to 599; list each, as in 403,404",
                        word);
        listed[status] = true;
    }
    return words.count > 0 || fail(error, "it names no status");
}

bool expect_statuses(const char *text, struct error *error)
{
    return read_statuses(text, (bool[HTTP_STATUS_LIMIT]){ 0 }, error);
}

bool read_json_list(const char *json, size_t most, const char *of_what, json_object **out,
                    struct error *error)
{
    if (*json == '[') {
        OWNED_TEXT wrapped = { 0 };
        text_add_format(&wrapped, "{\"list\":%s}", json);
        OWNED_JSON document = json_parse_object(&wrapped, NULL, error);
        if (!document)
            return fail(error, "it is not valid JSON (%s)", error->text);
        if (json_object_object_length(document) == 1)
            (void)json_object_deep_copy(json_member(document, "list"), out, NULL);
    }
    size_t count = json_array_length(*out);
    return (count > 0 && count <= most) ||
           fail(error, "it must be a JSON list of 1 to %zu %s", most, of_what);
}

static bool read_names(json_object *entry, const char *key, struct strings *out, struct error *error)
{
    return !json_has(entry, key) || (json_strings(json_member(entry, key), out) && out->count > 0) ||
           fail(error, "%s: it must be a list of at least one string, or be left out", key);
}

bool read_token_request(json_object *entry, struct token_request *out, struct error *error)
{
    return read_names(entry, "scopes", &out->scopes, error) &&
           read_names(entry, "audiences", &out->audiences, error);
}

bool parse_period(const char *text, int64_t *number, struct error *error)
{
    return duration_read(text, number, error) &&
           (*number > 0 || fail(error, "it must be longer than zero: at least 1ms"));
}

bool parse_lifetime(const char *text, int64_t *number, struct error *error)
{
    return duration_read(text, number, error) && (*number >= 1000 || fail(error, "it must be at least 1s"));
}

static bool parse_count(const char *text, int64_t least, int64_t *number, struct error *error)
{
    enum { MOST = 1000000 };
    const char *digits = text + (text[0] == '-');
    if (!*digits || digits[strspn(digits, "0123456789")])
        return fail(error, "\"%.80s\" is not a whole number; write digits only", text);
    *number = strtoll(text, NULL, 10);
    const char *fault = digits != text    ? "negative"
                        : *number < least ? "too small"
                        : *number > MOST  ? "too large"
                                          : NULL;
    return !fault || fail(error, "\"%.80s\" is %s; it must be from %d to %d", text, fault, (int)least, MOST);
}

bool parse_rate(const char *text, int64_t *number, struct error *error)
{
    return parse_count(text, 0, number, error);
}

bool parse_connection_limit(const char *text, int64_t *number, struct error *error)
{
    return parse_count(text, 1, number, error);
}

/* The position of `text` among the NULL-terminated `words`, in any letter case, or -1. */
static int64_t position_of(const char *text, const char *const *words)
{
    for (int64_t i = 0; words[i]; i++)
        if (strcasecmp(text, words[i]) == 0)
            return i;
    return -1;
}

bool parse_boolean(const char *text, int64_t *number, struct error *error)
{
    static const char *const pairs[] = {
        "false", "true", "0", "1", "f", "t", "no", "yes", "off", "on", NULL
    };
    int64_t position = position_of(text, pairs);
    *number = position % 2 == 1;
    return position >= 0 || fail(error, "\"%.80s\" is neither true nor false", text);
}

bool parse_debug(const char *text, int64_t *number, struct error *error)
{
    (void)error; /* other programs share this name, and give it values of their own */
    *number = strcasecmp(text, "true") == 0;
    return true;
}

bool parse_log_level(const char *text, int64_t *number, struct error *error)
{
    static const char *const levels[] = { "debug", "info", "warn", "error", NULL };
    *number = strcasecmp(text, "warning") == 0 ? LOG_LEVEL_WARN : position_of(text, levels);
    return *number >= 0 || fail(error, "\"%.80s\" is not one of debug, info, warn and error", text);
}

bool parse_grant(const char *text, int64_t *number, struct error *error)
{
    static const char *const grants[] = { [OAUTH_TOKEN_EXCHANGE] = "token-exchange",
                                          [OAUTH_CLIENT_CREDENTIALS] = "client-credentials",
                                          [OAUTH_JWT_BEARER] = "jwt-bearer",
                                          NULL };
    *number =
        strcasecmp(text, "client_credentials") == 0 ? OAUTH_CLIENT_CREDENTIALS : position_of(text, grants);
    return *number >= 0 ||
           fail(error, "\"%.80s\" is not one of token-exchange, client-credentials and jwt-bearer", text);
}

bool parse_either(const char *text, const char *const *words, int64_t *number, struct error *error)
{
    *number = position_of(text, words);
    return *number >= 0 || fail(error, "\"%.80s\" is neither %s nor %s", text, words[0], words[1]);
}
