#include "sign/vault_http.h"

#include "base/clock.h"
#include "base/timer.h"

enum { RETRY_PAUSE_MS = 100, RETRY_PAUSE_MAX_MS = 400 };
#define UNIX_SCHEME "unix://"

struct exchange {
    struct vault_http *http;
    const char *method;
    char *path;
    char *body;
    struct strings headers;
    int64_t deadline;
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
    const char *namespace;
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
    strings_free(&exchange->headers);
    memory_free(exchange->path);
    memory_free(exchange->body);
    memory_free(exchange);
}

static void finish_as_closed(struct exchange *exchange)
{
    finish(exchange, &(struct vault_reply){ .problem = VAULT_UNAVAILABLE,
                                            .outcome = OUTCOME_TRANSIENT,
                                            .error = { "the proxy is stopping" } });
}

static void send_to(struct exchange *exchange, struct url url, bool redirected)
{
    url_free(&exchange->url);
    exchange->url = url;
    exchange->redirected = redirected;
    struct fetch_request request = { .url = &exchange->url,
                                     .method = exchange->method,
                                     .headers = &exchange->headers,
                                     .body = exchange->body,
                                     .timeout_ms = exchange->deadline - clock_monotonic_ms() };
    exchange->fetch = fetch_start(exchange->http->fetcher, &request, on_result, exchange);
}

/* Always to the configured address: the leader that a redirect named may be the one that just died. */
static void send_afresh(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct exchange *exchange = arg;
    send_to(exchange, url_below(&exchange->http->api, exchange->path), false);
}

static bool retry_soon(struct exchange *exchange)
{
    static const struct backoff pauses = { RETRY_PAUSE_MS, RETRY_PAUSE_MAX_MS };
    int64_t pause_ms = backoff_delay(&pauses, ++exchange->retries, 0);
    if (clock_monotonic_ms() + pause_ms + RETRY_PAUSE_MS >= exchange->deadline)
        return false;
    if (!exchange->pause)
        exchange->pause = must_have(evtimer_new(exchange->http->base, send_afresh, exchange));
    timer_start(exchange->pause, pause_ms);
    return true;
}

static bool follow_redirect(struct exchange *exchange, const char *location, struct error *error)
{
    struct url url;
    if (!url_parse(location, &url, error))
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

static void on_result(struct fetch_result *result, void *arg)
{
    struct exchange *exchange = arg;
    exchange->fetch = NULL;
    if (result->status == 503) /* behind a Service, a new connection may reach a node that is not sealed */
        fetcher_drop_connections(exchange->http->fetcher);

    struct vault_reply reply;
    vault_reply_read(result, exchange->path, &reply);
    bool is_redirect =
        result->location && (reply.status == 301 || reply.status == 302 || reply.status == 307);
    if (is_redirect && exchange->redirected) { /* the leader that was named has stepped down since */
        reply.problem = VAULT_NOT_YET;
        reply.outcome = OUTCOME_TRANSIENT;
        error_set(&reply.error, "Vault redirected us twice; check its api_addr");
    } else if (is_redirect && follow_redirect(exchange, result->location, &reply.error)) {
        return;
    }
    if (!is_worth_repeating(exchange, result, &reply) || !retry_soon(exchange))
        finish(exchange, &reply);
    json_release(&reply.json);
}

void vault_http_send(struct vault_http *http, const struct vault_request *request, const char *token,
                     vault_done *done, void *arg)
{
    struct exchange *exchange = memory_new(1, sizeof *exchange);
    *exchange = (struct exchange){ .http = http,
                                   .method = request->method,
                                   .path = string_copy(request->path),
                                   .body = string_copy(request->body),
                                   .deadline = request->deadline,
                                   .done = done,
                                   .arg = arg };
    strings_add(&exchange->headers, "X-Vault-Request: true");
    if (request->body)
        strings_add(&exchange->headers, "Content-Type: application/json");
    if (token)
        strings_add_joined(&exchange->headers, "X-Vault-Token: ", token);
    if (http->namespace)
        strings_add_joined(&exchange->headers, "X-Vault-Namespace: ", http->namespace);
    TAILQ_INSERT_TAIL(&http->exchanges, exchange, link);
    if (http->closed)
        finish_as_closed(exchange);
    else
        send_afresh(-1, 0, exchange);
}

struct vault_http *vault_http_new(struct supervisor *supervisor, const struct vault_http_options *options,
                                  struct error *error)
{
    struct fetcher_options connection = options->connection;
    if (starts_with(options->address, UNIX_SCHEME))
        connection.unix_socket = options->address + strlen(UNIX_SCHEME);
    OWNED_STRING api = url_join(connection.unix_socket ? "http://localhost" : options->address, "v1");
    struct vault_http *http = memory_new(1, sizeof *http);
    *http = (struct vault_http){ .base = supervisor->base, .namespace = options->namespace };
    TAILQ_INIT(&http->exchanges);
    if (url_parse(api, &http->api, error) && (http->fetcher = fetcher_new(supervisor, &connection, error)))
        return http;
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
    url_free(&http->api);
    memory_free(http);
}
