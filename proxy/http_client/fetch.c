/* Takes a fetch through its stages. A new connection costs a lookup and a handshake, which we ration. Only
 * libcurl knows whether one is needed, so it first runs without leave to connect. */
#include "http_client/fetch.h"

#include <stdlib.h>

#include "base/clock.h"
#include "http_client/fetcher_private.h"

enum { CONNECT_TIMEOUT_MS = 10000 }; /* a slow server still accepts at once */

static void finish(struct fetch *fetch, CURLcode code)
{
    fetch_read_result(fetch, code);
    if (fetch->handle)
        multi_remove(fetch->fetcher->pool->multi, fetch->handle);
    fetch->done(&fetch->result, fetch->arg);
    fetch_cancel(fetch);
}

static int refuse_lookup(void *resolver_state, void *reserved, void *arg)
{
    (void)resolver_state, (void)reserved;
    ((struct fetch *)arg)->wants_connection = true;
    return 1;
}

static curl_socket_t refuse_socket(void *arg, curlsocktype purpose, struct curl_sockaddr *address)
{
    (void)purpose, (void)address;
    ((struct fetch *)arg)->wants_connection = true;
    return CURL_SOCKET_BAD;
}

static void hand_to_curl(struct fetch *fetch, enum fetch_stage stage)
{
    bool may_connect = stage == FETCH_CONNECTING;
    curl_easy_setopt(fetch->handle, CURLOPT_RESOLVER_START_FUNCTION, may_connect ? NULL : refuse_lookup);
    curl_easy_setopt(fetch->handle, CURLOPT_RESOLVER_START_DATA, fetch);
    curl_easy_setopt(fetch->handle, CURLOPT_OPENSOCKETFUNCTION, may_connect ? NULL : refuse_socket);
    curl_easy_setopt(fetch->handle, CURLOPT_OPENSOCKETDATA, fetch);
    fetch->stage = stage;
    fetch->wants_connection = false;
    fetch->drops = fetch->fetcher->drops;
    fetch->detail[0] = '\0';
    multi_add(fetch->fetcher->pool->multi, fetch->handle);
}

static void connect_now(void *arg)
{
    struct fetch *fetch = arg;
    hand_to_curl(fetch, FETCH_CONNECTING);
    multi_begin(fetch->fetcher->pool->multi);
}

static void connect_soon(struct fetch *fetch)
{
    fetch->stage = FETCH_CONNECTING;
    pool_ask_to_connect(&fetch->place);
}

static const struct url *next_hop(const struct fetch *fetch)
{
    return fetch->proxy ? &fetch->proxy->hop : fetch->result.url;
}

static void on_addresses(const char *addresses, void *arg)
{
    struct fetch *fetch = arg;
    const struct url *hop = next_hop(fetch);
    if (!addresses) {
        (void)snprintf(fetch->detail, sizeof fetch->detail, "Could not resolve %s: %s",
                       fetch->proxy ? "proxy" : "host", hop->host);
        finish(fetch, fetch->proxy ? CURLE_COULDNT_RESOLVE_PROXY : CURLE_COULDNT_RESOLVE_HOST);
        return;
    }
    OWNED_STRING entry = string_format("%s:%s:%s", hop->host, hop->port, addresses);
    fetch->addresses = must_have(curl_slist_append(NULL, entry));
    curl_easy_setopt(fetch->handle, CURLOPT_RESOLVE, fetch->addresses);
    /* A cache of its own, or libcurl would use the entry for later fetches too. */
    fetch->address_book = must_have(curl_share_init());
    curl_share_setopt(fetch->address_book, CURLSHOPT_SHARE, CURL_LOCK_DATA_DNS);
    curl_easy_setopt(fetch->handle, CURLOPT_SHARE, fetch->address_book);
    connect_soon(fetch);
}

/* `refusal` says whether libcurl was about to look a name up. */
static void prepare_connection(struct fetch *fetch, CURLcode refusal)
{
    multi_remove(fetch->fetcher->pool->multi, fetch->handle);
    bool has_host = refusal == CURLE_COULDNT_RESOLVE_PROXY || refusal == CURLE_COULDNT_RESOLVE_HOST;
    if (!has_host || !host_needs_lookup(next_hop(fetch)->host)) {
        connect_soon(fetch);
        return;
    }
    fetch->stage = FETCH_LOOKING_UP;
    fetch->question = (struct question){ .name = next_hop(fetch)->host, .done = on_addresses, .arg = fetch };
    resolver_ask(fetch->fetcher->pool->resolver, &fetch->question);
}

void fetch_transfer_ended(void *transfer, CURLcode code)
{
    struct fetch *fetch = transfer;
    if (code != CURLE_OK && fetch->wants_connection) {
        prepare_connection(fetch, code);
        return;
    }
    if (fetch->drops != fetch->fetcher->drops) /* its connection may have been too new to be in the pool */
        multi_drop_connection(fetch->fetcher->pool->multi, fetch->handle);
    finish(fetch, code);
}

/* libcurl and OpenSSL hold an unfinished header line or certificate chain without telling us. */
void fetch_received(void *transfer, size_t total)
{
    pool_hold(&((struct fetch *)transfer)->place, total);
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
    int64_t waited_ms = fetch->last_deadline ? fetch->timeout_ms : connect_timeout_ms(fetch);
    if (waited_ms < fetch->timeout_ms && fetch->stage != FETCH_LOOKING_UP) {
        fetch->last_deadline = true;
        timer_start(fetch->deadline, fetch->timeout_ms - waited_ms);
        return;
    }
    (void)snprintf(fetch->detail, sizeof fetch->detail, "timed out after %s%s",
                   duration_format(waited_ms).text,
                   fetch->stage == FETCH_LOOKING_UP ? ", waiting for DNS" : "");
    finish(fetch, CURLE_OPERATION_TIMEDOUT);
}

/* From the loop. fetch_read_result() finds the cause. */
static void fail_soon(struct fetch *fetch)
{
    fetch->last_deadline = true;
    event_active(fetch->deadline, EV_TIMEOUT, 0);
}

static void on_evicted(void *arg)
{
    struct fetch *fetch = arg;
    text_free(&fetch->result.body);
    fail_soon(fetch);
}

static void set_destination(struct fetch *fetch, const struct url *url)
{
    const struct fetcher *fetcher = fetch->fetcher;
    OWNED_STRING renamed = NULL;
    if (url->https && fetcher->server_name) {
        OWNED_STRING route = string_format("::%s:%s", url->host, url->port);
        OWNED_STRING host = string_format("Host: %s:%s", url->host, url->port);
        fetch->connect_to = must_have(curl_slist_append(NULL, route));
        fetch->headers = must_have(curl_slist_append(fetch->headers, host));
        renamed = url_with_host(url, fetcher->server_name);
    }
    /* The copy that libcurl before 8.3 makes of a parsed URL lacks an IPv6 address's %zone. */
    curl_easy_setopt(fetch->handle, CURLOPT_CURLU, renamed || strchr(url->text, '%') ? NULL : url->parsed);
    curl_easy_setopt(fetch->handle, CURLOPT_URL, renamed ? renamed : url->text);
    curl_easy_setopt(fetch->handle, CURLOPT_CONNECT_TO, fetch->connect_to);
    curl_easy_setopt(fetch->handle, CURLOPT_PROXY, fetch->proxy ? fetch->proxy->text : "");
    curl_easy_setopt(fetch->handle, CURLOPT_PROXYPORT,
                     fetch->proxy ? strtol(fetch->proxy->hop.port, NULL, 10) : 0L);
    curl_easy_setopt(fetch->handle, CURLOPT_CONNECTTIMEOUT_MS, (long)connect_timeout_ms(fetch));
}

static void set_message_options(struct fetch *fetch)
{
    CURL *handle = fetch->handle;
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, fetch->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, fetch->method);
    if (fetch->body)
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, fetch->body);
    else
        curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    if (fetch->extent == FETCH_CONNECTION) /* it has no status, so its handle is never used again */
        curl_easy_setopt(handle, CURLOPT_CONNECT_ONLY, 1L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, fetch_on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, fetch);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, fetch_on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, fetch);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, fetch->detail);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, fetch);
}

static void on_admitted(void *arg)
{
    struct fetch *fetch = arg;
    if (fetch->proxy && !fetch->proxy->hop.host) {
        fail_soon(fetch);
        return;
    }
    fetch->handle = fetcher_take_handle(fetch->fetcher);
    set_destination(fetch, fetch->result.url);
    set_message_options(fetch);
    hand_to_curl(fetch, FETCH_REUSING);
}

struct fetch *fetch_start(struct fetcher *fetcher, const struct fetch_request *request, fetch_done *done,
                          void *arg)
{
    struct fetch *fetch = memory_new(1, sizeof *fetch);
    fetch->fetcher = fetcher;
    fetch->place = (struct place){ .admit = on_admitted,
                                   .connect = connect_now,
                                   .evict = on_evicted,
                                   .arg = fetch,
                                   .urgent = request->urgent };
    fetch->timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : 1;
    fetch->done = done;
    fetch->arg = arg;
    fetch->body = request->body;
    fetch->method = request->method;
    fetch->extent = request->extent;
    for (size_t i = 0; i < FETCH_MAX_HEADERS; i++)
        if (request->headers[i])
            fetch->headers = must_have(curl_slist_append(fetch->headers, request->headers[i]));
    for (size_t i = 0; request->more_headers && i < request->more_headers->count; i++)
        fetch->headers = must_have(curl_slist_append(fetch->headers, request->more_headers->items[i]));
    if (fetch->extent != FETCH_CONNECTION)
        fetch->proxy = http_proxy_for(&fetcher->proxies, request->url, fetcher->server_name);
    fetch->result.url = request->url;
    fetch->result.max_age_ms = -1;
    fetch->deadline = must_have(evtimer_new(fetcher->loop->base, on_deadline, fetch));
    timer_start(fetch->deadline, connect_timeout_ms(fetch));
    pool_enter(fetcher->pool, &fetch->place);
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    question_cancel(&fetch->question);
    if (fetch->handle) {
        multi_remove(fetch->fetcher->pool->multi, fetch->handle);
        /* A handle counts its reconnects for life and gives up at five, so one that connected is not kept. */
        fetcher_return_handle(fetch->fetcher, fetch->handle,
                              fetch->result.status == 200 && fetch->stage == FETCH_REUSING);
    }
    pool_leave(&fetch->place);
    if (fetch->address_book)
        curl_share_cleanup(fetch->address_book);
    curl_slist_free_all(fetch->addresses);
    curl_slist_free_all(fetch->headers);
    curl_slist_free_all(fetch->connect_to);
    tls_trace_end(&fetch->tls);
    event_free(fetch->deadline);
    text_free(&fetch->result.body);
    memory_free(fetch);
}
