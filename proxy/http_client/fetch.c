/* A fetch waits for the addresses of its next hop, then for its turn in the pool, and then for libcurl. */
#include "http_client/fetch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

enum { CONNECT_TIMEOUT_MS = 10000 }; /* a slow server still accepts at once */
enum { STREAM_PIECE = 8192 };

struct fetch {
    struct question question;
    struct place place;
    struct transfer transfer;
    struct fetch_reply reply;

    struct event *deadline; /* ours, since libcurl's covers only the transfer */
    int64_t timeout_ms;
    int64_t ends_at;
    CURLcode early_failure; /* for the timer to report, so that `done` is called from the loop */
    fetch_done *done;
    void *arg;

    fetch_stream *stream;
    struct job passing;
    size_t passed; /* of the body in hand */
    bool ended;    /* the transfer has, and the fetch does once the rest is passed on */
    CURLcode end_code;

    const char *body;
    const char *method;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    struct curl_slist *addresses;
    bool unresolved; /* only a kept connection can serve it: the last addresses may be another's by now */
};

static void finish(CURLcode code, void *arg)
{
    struct fetch *fetch = arg;
    question_cancel(&fetch->question);
    fetch_reply_end(&fetch->reply, code);
    transfer_stop(&fetch->transfer);
    fetch->done(&fetch->reply.result, fetch->arg);
    fetch_cancel(fetch);
}

/* libcurl may read 200 KiB in one step. Its transfer waits while that is passed on, a piece for each job. */
static void pass_on(void *arg)
{
    struct fetch *fetch = arg;
    struct text *body = &fetch->reply.result.body;
    size_t count = MIN(body->length - fetch->passed, STREAM_PIECE);
    if (!fetch->stream(body->data + fetch->passed, count, fetch->arg)) {
        finish(CURLE_ABORTED_BY_CALLBACK, fetch);
        return;
    }
    fetch->passed += count;
    if (fetch->passed < body->length) {
        scheduler_defer(fetch->reply.fetcher->pool->loop->scheduler, LANE_PARSING, &fetch->passing);
        return;
    }
    text_truncate(body, 0);
    fetch->passed = 0;
    if (fetch->ended)
        finish(fetch->end_code, fetch);
    else
        curl_easy_pause(fetch->transfer.handle, CURLPAUSE_CONT);
}

static void on_arrival(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct fetch *fetch = arg;
    if (!fetch->ended)
        curl_easy_pause(fetch->transfer.handle, CURLPAUSE_RECV);
    if (!fetch->passing.queue)
        scheduler_defer(fetch->reply.fetcher->pool->loop->scheduler, LANE_PARSING, &fetch->passing);
}

static void on_transfer_end(CURLcode code, void *arg)
{
    struct fetch *fetch = arg;
    fetch->ended = true;
    fetch->end_code = code;
    if (fetch->reply.result.body.length == 0 || !fetch_reply_streams(&fetch->reply))
        finish(code, fetch);
}

/* For the lookup, and again for the connection. */
static int64_t connect_timeout_ms(const struct fetch *fetch)
{
    return fetch->timeout_ms < CONNECT_TIMEOUT_MS ? fetch->timeout_ms : CONNECT_TIMEOUT_MS;
}

static void on_deadline(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct fetch *fetch = arg;
    bool looking_up = fetch->question.host != NULL;
    if (!fetch->early_failure)
        (void)snprintf(fetch->reply.detail, sizeof fetch->reply.detail, "timed out after %s%s",
                       duration_format(looking_up ? connect_timeout_ms(fetch) : fetch->timeout_ms).text,
                       looking_up ? ", waiting for DNS" : "");
    finish(fetch->early_failure ? fetch->early_failure : CURLE_OPERATION_TIMEDOUT, fetch);
}

static void fail_soon(struct fetch *fetch, CURLcode code)
{
    fetch->early_failure = code;
    timer_start(fetch->deadline, 0);
}

static int refuse_lookup(void *resolver_state, void *reserved, void *arg)
{
    (void)resolver_state, (void)reserved, (void)arg;
    return 1;
}

static void set_destination(struct fetch *fetch, CURL *handle)
{
    const struct url *url = fetch->reply.result.url;
    const struct http_proxy *proxy = fetch->reply.proxy;
    const struct fetcher *fetcher = fetch->reply.fetcher;
    OWNED_STRING renamed = NULL;
    if (url->https && fetcher->server_name) {
        OWNED_STRING route = string_format("::%s:%s", url->host, url->port);
        OWNED_STRING host = string_format("Host: %s:%s", url->host, url->port);
        fetch->connect_to = must_have(curl_slist_append(NULL, route));
        fetch->headers = must_have(curl_slist_append(fetch->headers, host));
        renamed = url_with_host(url, fetcher->server_name);
    }
    curl_easy_setopt(handle, CURLOPT_URL, renamed ? renamed : url->text);
    curl_easy_setopt(handle, CURLOPT_CONNECT_TO, fetch->connect_to);
    curl_easy_setopt(handle, CURLOPT_RESOLVE, fetch->addresses);
    curl_easy_setopt(handle, CURLOPT_RESOLVER_START_FUNCTION, fetch->unresolved ? refuse_lookup : NULL);
    curl_easy_setopt(handle, CURLOPT_PROXY, proxy ? proxy->text : "");
    curl_easy_setopt(handle, CURLOPT_PROXYPORT, proxy ? strtol(proxy->hop.port, NULL, 10) : 0L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)connect_timeout_ms(fetch));
}

static void on_admitted(void *arg)
{
    struct fetch *fetch = arg;
    bool likely_connects =
        fetch->reply.fetcher->idle_count == 0; /* idle handles come from kept connections */
    CURL *handle = fetcher_take_handle(fetch->reply.fetcher);
    set_destination(fetch, handle);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, fetch->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, fetch->method);
    if (fetch->body)
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, fetch->body);
    else
        curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (fetch->reply.extent == FETCH_CONNECTION) /* it has no status, so its handle is never used again */
        curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
    fetch_reply_attach(&fetch->reply, handle);
    fetch->transfer = (struct transfer){ .handle = handle, .done = on_transfer_end, .arg = fetch };
    transfer_start(&fetch->transfer, pool_multi(fetch->reply.fetcher->pool));
    if (likely_connects) /* which is costly, so it belongs in this job of the scheduler */
        multi_begin(fetch->transfer.multi);
}

static void await_turn(struct fetch *fetch)
{
    timer_start(fetch->deadline, fetch->ends_at - clock_monotonic_ms());
    pool_enter(fetch->reply.fetcher->pool, &fetch->place);
}

static const struct url *next_hop(const struct fetch *fetch)
{
    return fetch->reply.proxy ? &fetch->reply.proxy->hop : fetch->reply.result.url;
}

static void on_addresses(const char *addresses, void *arg)
{
    struct fetch *fetch = arg;
    const struct url *hop = next_hop(fetch);
    const struct pool *pool = fetch->reply.fetcher->pool;
    fetch->unresolved = !addresses;
    if (!addresses && !(pool->keeps_connections && pool->multi)) {
        (void)snprintf(fetch->reply.detail, sizeof fetch->reply.detail, "Could not resolve %s: %s",
                       fetch->reply.proxy ? "proxy" : "host", hop->host);
        fail_soon(fetch, fetch->reply.proxy ? CURLE_COULDNT_RESOLVE_PROXY : CURLE_COULDNT_RESOLVE_HOST);
        return;
    }
    /* Without the plus, the entry would stay in libcurl's cache for ever. The minus removes it. */
    OWNED_STRING entry = addresses ? string_format("+%s:%s:%s", hop->host, hop->port, addresses)
                                   : string_format("-%s:%s", hop->host, hop->port);
    fetch->addresses = must_have(curl_slist_append(NULL, entry));
    await_turn(fetch);
}

struct fetch *fetch_start(struct fetcher *fetcher, const struct fetch_request *request, fetch_done *done,
                          void *arg)
{
    struct fetch *fetch = memory_new(1, sizeof *fetch);
    fetch->question = (struct question){ .done = on_addresses, .arg = fetch };
    fetch->place = (struct place){ .admit = on_admitted, .arg = fetch, .urgent = request->urgent };
    fetch->deadline = must_have(evtimer_new(fetcher->pool->loop->base, on_deadline, fetch));
    fetch->timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : 1;
    fetch->ends_at = clock_monotonic_ms() + fetch->timeout_ms;
    fetch->stream = request->stream;
    fetch->passing = (struct job){ .run = pass_on, .arg = fetch };
    if (request->stream)
        fetch->reply.arrival = must_have(event_new(fetcher->pool->loop->base, -1, 0, on_arrival, fetch));
    fetch->done = done;
    fetch->arg = arg;
    fetch->body = request->body;
    fetch->method = request->method;
    for (size_t i = 0; i < FETCH_MAX_HEADERS; i++)
        if (request->headers[i])
            fetch->headers = must_have(curl_slist_append(fetch->headers, request->headers[i]));
    for (size_t i = 0; request->more_headers && i < request->more_headers->count; i++)
        fetch->headers = must_have(curl_slist_append(fetch->headers, request->more_headers->items[i]));
    fetch->reply.fetcher = fetcher;
    fetch->reply.extent = request->extent;
    fetch->reply.max_body = request->max_body > 0 ? request->max_body : FETCH_MAX_BODY;
    fetch->reply.result.url = request->url;
    fetch->reply.result.max_age_ms = -1;
    if (request->extent != FETCH_CONNECTION)
        fetch->reply.proxy = http_proxy_for(&fetcher->proxies, request->url, fetcher->server_name);

    const char *host = next_hop(fetch)->host;
    if (!host) { /* the proxy's URL is malformed */
        fail_soon(fetch, CURLE_URL_MALFORMAT);
    } else if (fetcher->unix_socket || !host_needs_lookup(host)) {
        await_turn(fetch);
    } else {
        timer_start(fetch->deadline, connect_timeout_ms(fetch));
        resolver_ask(fetcher->pool->resolver, host, &fetch->question);
    }
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    struct fetcher *fetcher = fetch->reply.fetcher;
    question_cancel(&fetch->question);
    transfer_stop(&fetch->transfer);
    if (fetch->transfer.handle) {
        /* A handle counts its reconnects for life and gives up at five, so one that connected is not kept. */
        long connects = 0;
        curl_easy_getinfo(fetch->transfer.handle, CURLINFO_NUM_CONNECTS, &connects);
        long status = fetch->reply.result.status;
        fetcher_return_handle(fetcher, fetch->transfer.handle,
                              (status == 200 || status == 304) && connects == 0);
    }
    pool_leave(fetcher->pool, &fetch->place);
    fetch_reply_free(&fetch->reply);
    curl_slist_free_all(fetch->addresses);
    curl_slist_free_all(fetch->headers);
    curl_slist_free_all(fetch->connect_to);
    job_cancel(&fetch->passing);
    event_free(fetch->deadline);
    if (fetch->reply.arrival)
        event_free(fetch->reply.arrival);
    memory_free(fetch);
}
