#include "vault/http.h"

#include <strings.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/redact.h"
#include "base/utf8.h"
#include "http_client/http_proxy.h"

static bool is_ours(const char *name)
{
    static const char *const ours[] = { "Host", "Content-Length", "Content-Type", "Transfer-Encoding" };
    for (size_t i = 0; i < COUNT_OF(ours); i++)
        if (strcasecmp(name, ours[i]) == 0)
            return true;
    return false;
}

static bool add_line(const char *name, const char *value, struct strings *lines, struct error *error)
{
    if (!is_visible_word(name) || strpbrk(name, "\"(),/:;<=>?@[\\]{}")) /* RFC 9110 section 5.6.2 */
        return fail(error, "a header's name must be one word, without a colon");
    if (strncasecmp(name, "X-Vault-", strlen("X-Vault-")) == 0)
        return fail(error, "it may not set an X-Vault- header");
    if (!value || !utf8_is_printable(value))
        return fail(error, "each header's value must be a string without control characters");
    bool blank = !value[strspn(value, " ")]; /* libcurl's way to write that is a semicolon */
    strings_take(lines, blank ? string_join(name, ";") : string_format("%s: %s", name, value));
    return true;
}

bool vault_headers_parse(const char *json, struct strings *lines, struct strings *skipped,
                         struct error *error)
{
    OWNED_TEXT text = { 0 };
    text_add(&text, json);
    OWNED_JSON object = json_parse_object(&text, &(struct json_rules){ .allow_repeated_keys = true }, error);
    if (!object)
        return fail(error, "it must be a JSON object, as in {\"X-Name\": \"value\"}");
    JSON_FOREACH(at, object) {
        const char *name = json_object_iter_peek_name(&at);
        if (is_ours(name))
            strings_add(skipped, name);
        else if (!add_line(name, json_string(json_object_iter_peek_value(&at)), lines, error))
            return false;
    }
    return true;
}

enum { RETRY_PAUSE_MS = 100, RETRY_PAUSE_MAX_MS = 400, SHORTEST_SECRET = 6 };
#define UNIX_SCHEME "unix://"
#define TOKEN_HEADER "X-Vault-Token: "

struct exchange {
    struct vault_http *http;
    struct vault_request request;
    char *token_header;
    struct url url;
    bool redirected;
    unsigned retries;
    unsigned risky_retries;
    struct fetch *fetch;
    struct event *pause;
    vault_done *done;
    void *arg;
    TAILQ_ENTRY(exchange) link;
};

struct vault_http {
    struct event_base *base;
    struct fetcher *fetcher;
    struct url api; /* ends in /v1 */
    char *namespace_header;
    struct strings headers;
    struct strings secrets; /* that every request carries */
    char *login_secret;
    bool refuses_redirects;
    bool closed;
    TAILQ_HEAD(, exchange) exchanges;
};

static void on_result(struct fetch_result *result, void *arg);

static void finish(struct exchange *exchange, const struct vault_reply *reply)
{
    TAILQ_REMOVE(&exchange->http->exchanges, exchange, link);
    fetch_cancel(exchange->fetch);
    if (exchange->pause)
        event_free(exchange->pause);
    exchange->done(reply, exchange->arg);
    url_free(&exchange->url);
    memory_free(exchange->token_header);
    memory_free(exchange);
}

static void finish_as_closed(struct exchange *exchange)
{
    finish(exchange, &(struct vault_reply){ .problem = VAULT_UNAVAILABLE,
                                            .outcome = OUTCOME_TRANSIENT,
                                            .error = { "the proxy is stopping" } });
}

/* Checks, logins and reads of a key are few, and readiness hangs on them. No engine can be mounted at these
 * paths, so a mint is never among them. */
static bool is_urgent(const struct vault_request *request)
{
    const char *path = request->path + strspn(request->path, "/");
    return !request->method || starts_with(path, "sys/") || starts_with(path, "auth/");
}

/* Takes `url`. */
static void send_to(struct exchange *exchange, struct url url, bool redirected)
{
    url_free(&exchange->url);
    exchange->url = url;
    exchange->redirected = redirected;
    const char *body = exchange->request.body;
    struct fetch_request request = { .url = &exchange->url,
                                     .body = body,
                                     .method = exchange->request.method,
                                     .headers = { "X-Vault-Request: true",
                                                  body ? "Content-Type: application/json" : NULL,
                                                  exchange->token_header, exchange->http->namespace_header },
                                     .more_headers = &exchange->http->headers,
                                     .timeout_ms = exchange->request.deadline - clock_monotonic_ms(),
                                     .urgent = is_urgent(&exchange->request) };
    exchange->fetch = fetch_start(exchange->http->fetcher, &request, on_result, exchange);
}

/* Always to the configured address: the leader that a redirect named may be the one that just died. */
static void send_afresh(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct exchange *exchange = arg;
    const struct url *api = &exchange->http->api;
    struct url url = { .text =
                           url_join(api->text, exchange->request.path), /* a plain path needs no parsing */
                       .shown = url_join(api->shown, exchange->request.path),
                       .host = string_copy(api->host),
                       .port = string_copy(api->port),
                       .https = api->https,
                       .loopback = api->loopback };
    send_to(exchange, url, false);
}

static bool retry_soon(struct exchange *exchange)
{
    static const struct backoff pauses = { RETRY_PAUSE_MS, RETRY_PAUSE_MAX_MS };
    int64_t pause_ms = backoff_delay(&pauses, ++exchange->retries, 0);
    if (clock_monotonic_ms() + pause_ms + RETRY_PAUSE_MS >= exchange->request.deadline)
        return false;
    if (!exchange->pause)
        exchange->pause = must_have(evtimer_new(exchange->http->base, send_afresh, exchange));
    timer_start(exchange->pause, pause_ms);
    return true;
}

static bool follow_redirect(struct exchange *exchange, const char *location, struct error *error)
{
    if (exchange->http->refuses_redirects)
        return fail(
            error,
            "Vault redirected us, and VAULT_DISABLE_REDIRECTS is on; name the active node in VAULT_ADDR");
    struct url url;
    if (!url_parse_foreign(location, &url, error))
        return fail(error, "refused Vault's redirect: %s; check its api_addr", error->text);
    if (exchange->url.https && !url.https) {
        error_set(error, "refused Vault's redirect from https to %s; check its api_addr", url.shown);
        url_free(&url);
        return false;
    }
    send_to(exchange, url, true);
    return true;
}

static bool is_worth_repeating(struct exchange *exchange, const struct fetch_result *result,
                               const struct vault_reply *reply)
{
    if (reply->problem == VAULT_NOT_YET)
        return true;
    if (!exchange->redirected || reply->outcome != OUTCOME_TRANSIENT || reply->status == 429)
        return false;
    /* The leader is gone. If it may have acted on the request, each repeat could mint or log in again. */
    return result->unsent || reply->status == 503 || exchange->risky_retries++ == 0;
}

static void list_secrets(const struct exchange *exchange, struct strings *out)
{
    strings_add_all(out, &exchange->http->secrets);
    if (exchange->http->login_secret)
        strings_add(out, exchange->http->login_secret);
    if (exchange->token_header)
        strings_add(out, exchange->token_header + strlen(TOKEN_HEADER));
}

/* For an error that may name a URL which the peer chose. */
static void redact(const struct strings *secrets, struct error *error)
{
    OWNED_STRING redacted = string_redact(error->text, sizeof error->text, secrets->items, secrets->count);
    error_set(error, "%s", redacted);
}

static void on_result(struct fetch_result *result, void *arg)
{
    struct exchange *exchange = arg;
    exchange->fetch = NULL;
    struct vault_reply reply;
    OWNED_STRINGS secrets = { 0 };
    list_secrets(exchange, &secrets);
    vault_reply_read(result, exchange->request.path, &secrets, &reply);
    bool is_redirect =
        result->location && (reply.status == 301 || reply.status == 302 || reply.status == 307);
    if (is_redirect && exchange->redirected) { /* the leader that was named has stepped down since */
        reply.problem = VAULT_NOT_YET;
        reply.outcome = OUTCOME_TRANSIENT;
        error_set(&reply.error, "Vault redirected us twice; check its api_addr");
    } else if (is_redirect && follow_redirect(exchange, result->location, &reply.error)) {
        return;
    }
    if (is_redirect || exchange->redirected)
        redact(&secrets, &reply.error);
    if (reply.status == 503) /* behind a Service, a new connection may reach a node that is not sealed */
        fetcher_drop_connections(exchange->http->fetcher);
    else if (reply.problem != VAULT_FINE) /* the others may be dead too, or lead to where Vault once was */
        fetcher_doubt_connections(exchange->http->fetcher);
    if (!is_worth_repeating(exchange, result, &reply) || !retry_soon(exchange))
        finish(exchange, &reply);
    json_release(&reply.json);
}

void vault_http_send(struct vault_http *http, const struct vault_request *request, const char *token,
                     vault_done *done, void *arg)
{
    struct exchange *exchange = memory_new(1, sizeof *exchange);
    *exchange = (struct exchange){ .http = http,
                                   .request = *request,
                                   .token_header = token && *token ? string_join(TOKEN_HEADER, token) : NULL,
                                   .done = done,
                                   .arg = arg };
    TAILQ_INSERT_TAIL(&http->exchanges, exchange, link);
    if (http->closed)
        finish_as_closed(exchange);
    else
        send_afresh(-1, 0, exchange);
}

void vault_http_keep_secret(struct vault_http *http, const char *credential)
{
    memory_free(http->login_secret);
    http->login_secret = string_copy(credential);
}

static void note_standing_secrets(struct vault_http *http, const struct fetcher_options *connection)
{
    secrets_add_from_url(&http->secrets, http->api.text);
    struct http_proxies proxies = { 0 };
    http_proxies_read(&proxies, connection->proxy_setting, connection->proxy);
    secrets_add_from_url(&http->secrets, proxies.forced.text);
    secrets_add_from_url(&http->secrets, proxies.http.text); /* a tunnel's password never reaches the peer */
    http_proxies_free(&proxies);
    OWNED_STRINGS words = { 0 }; /* of the headers' values, as in "Bearer SECRET" */
    for (size_t i = 0; i < http->headers.count; i++)
        strings_add_split(&words, http->headers.items[i] + strcspn(http->headers.items[i], " "), " ");
    for (size_t i = 0; i < words.count; i++)
        if (strlen(words.items[i]) >= SHORTEST_SECRET) /* a value such as 1 is in every id */
            strings_add(&http->secrets, words.items[i]);
}

struct vault_http *vault_http_new(struct loop *loop, const struct vault_http_options *options,
                                  struct error *error)
{
    struct fetcher_options connection = options->connection;
    connection.keeps_connections = true;
    if (starts_with(options->address, UNIX_SCHEME))
        connection.unix_socket = options->address + strlen(UNIX_SCHEME);
    struct vault_http *http = memory_new(1, sizeof *http);
    *http = (struct vault_http){
        .base = loop->base,
        .refuses_redirects = options->refuses_redirects,
        .namespace_header = options->namespace ? string_join("X-Vault-Namespace: ", options->namespace) : NULL
    };
    TAILQ_INIT(&http->exchanges);
    OWNED_STRINGS skipped = { 0 };
    OWNED_STRING api = url_join(connection.unix_socket ? "http://localhost" : options->address, "v1");
    if (url_parse(api, &http->api, error) &&
        (!options->headers || vault_headers_parse(options->headers, &http->headers, &skipped, error)) &&
        (http->fetcher = fetcher_new(loop, &connection, error))) {
        note_standing_secrets(http, &connection);
        return http;
    }
    vault_http_free(http);
    return NULL;
}

void vault_http_close(struct vault_http *http)
{
    http->closed = true;
    while (!TAILQ_EMPTY(&http->exchanges))
        finish_as_closed(TAILQ_FIRST(&http->exchanges)); // NOLINT(clang-analyzer-unix.Malloc)
}

void vault_http_free(struct vault_http *http)
{
    fetcher_free(http->fetcher);
    memory_free(http->namespace_header);
    strings_free(&http->headers);
    strings_free(&http->secrets);
    memory_free(http->login_secret);
    url_free(&http->api);
    memory_free(http);
}

static void warn(const struct error *error)
{
    LOG(LOG_LEVEL_WARN, "Vault token not revoked; it is left to expire", LOG_STRING("error", error->text));
}

static void on_reply(const struct vault_reply *reply, void *arg)
{
    *(bool *)arg = true;
    if (reply->status == 204 || reply->problem == VAULT_FINE)
        log_write(LOG_LEVEL_INFO, "Vault token revoked", NULL);
    else
        warn(&reply->error);
}

void vault_revoke(struct loop *loop, const struct vault_http_options *options, const char *token,
                  int64_t deadline)
{
    struct error error;
    struct vault_http *http = vault_http_new(loop, options, &error);
    if (!http) {
        warn(&error);
        return;
    }
    bool done = false;
    vault_http_send(http, &(struct vault_request){ "POST", "auth/token/revoke-self", "{}", deadline }, token,
                    on_reply, &done);
    while (!done && event_base_loop(loop->base, EVLOOP_ONCE) == 0)
        continue;
    vault_http_close(http);
    vault_http_free(http);
}
