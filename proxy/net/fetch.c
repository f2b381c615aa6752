#include "net/fetch.h"

#include <stdlib.h>
#include <strings.h>

#include "base/time_text.h"
#include "base/timer.h"
#include "net/failure.h"
#include "net/fetcher_private.h"

enum { MAX_HEADER_BYTES = 64 * 1024, MAX_WAIT_S = 86400 };

struct fetch {
    struct fetcher *fetcher;
    CURL *handle;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    struct event *deadline; /* ours, since curl's stands still while a fetch waits for a connection */
    int64_t timeout_ms;
    bool overdue;
    size_t header_bytes;
    bool headers_ended;
    char detail[CURL_ERROR_SIZE];
    struct fetch_result result;
    fetch_done *done;
    void *arg;
};

static size_t on_body(char *data, size_t size, size_t count, void *arg)
{
    struct fetch *fetch = arg;
    fetch->result.too_large = size * count > FETCH_MAX_BODY - fetch->result.body.length;
    if (fetch->result.too_large)
        return 0;
    text_add_bytes(&fetch->result.body, data, size * count);
    return size * count;
}

static bool is_header(const char *line, size_t length, const char *name)
{
    return length > strlen(name) && strncasecmp(line, name, strlen(name)) == 0;
}

/* RFC 9111 section 5.2.2. */
static int64_t max_age_of(const char *line, size_t length)
{
    OWNED_STRING directives = must_have(strndup(line, length));
    if (strcasestr(directives, "no-store") || strcasestr(directives, "no-cache"))
        return 0;
    const char *max_age = strcasestr(directives, "max-age=");
    if (!max_age)
        return -1;
    long seconds = strtol(max_age + strcspn(max_age, "0123456789,"), NULL, 10);
    return (seconds < MAX_WAIT_S ? seconds : MAX_WAIT_S) * 1000;
}

static size_t on_header(char *line, size_t size, size_t count, void *arg)
{
    struct fetch *fetch = arg;
    size_t length = size * count;
    if (is_header(line, length, "HTTP/"))
        fetch->result.length_known = fetch->headers_ended = false; /* an interim reply may have come first */
    else if (is_header(line, length, "Content-Length:") || is_header(line, length, "Transfer-Encoding:"))
        fetch->result.length_known = true;
    else if (is_header(line, length, "Cache-Control:"))
        fetch->result.max_age_ms = max_age_of(line, length);
    else if (line[0] == '\r' || line[0] == '\n')
        fetch->headers_ended = true;
    fetch->header_bytes += length;
    fetch->result.too_large = fetch->header_bytes > MAX_HEADER_BYTES;
    return fetch->result.too_large ? 0 : length;
}

static void read_reply(struct fetch *fetch)
{
    struct fetch_result *result = &fetch->result;
    curl_easy_getinfo(fetch->handle, CURLINFO_RESPONSE_CODE, &result->status);
    result->outcome = outcome_of_status(result->status);
    if (result->outcome == OUTCOME_OK)
        return;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(fetch->handle, CURLINFO_RETRY_AFTER, &retry_after);
    if (retry_after > 0)
        result->retry_after_ms = (retry_after < MAX_WAIT_S ? retry_after : MAX_WAIT_S) * 1000;
    curl_easy_getinfo(fetch->handle, CURLINFO_REDIRECT_URL, &result->location);
    error_set(&result->error, "%s answered HTTP %ld%s", result->url->shown, result->status,
              cure_for_status(result->status));
}

static void read_failure(struct fetch *fetch, CURLcode code)
{
    struct fetch_result *result = &fetch->result;
    const char *shown = result->url->shown;
    result->outcome = OUTCOME_PERMANENT;
    result->unsent = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST;
    if (result->too_large) {
        error_set(&result->error,
                  "the reply of %s is over the limit of 1 MiB, or 64 KiB of headers; check the URL", shown);
    } else if (strstr(fetch->detail, "Unsupported proxy")) { /* curl's text would repeat its password */
        error_set(&result->error,
                  "%s: the URL in http_proxy, https_proxy or all_proxy is malformed; write http://HOST:PORT, "
                  "with any password percent-encoded",
                  shown);
    } else {
        long proxy_status = 0;
        curl_easy_getinfo(fetch->handle, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
        result->outcome = outcome_of_transfer(code, fetch->detail, proxy_status);
        bool about_ca = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
        error_set(&result->error, "%s: %s%s%s", shown,
                  *fetch->detail ? fetch->detail : curl_easy_strerror(code),
                  cure_for_transfer(code, fetch->detail), about_ca ? fetch->fetcher->ca_setting : "");
    }
}

void fetch_transfer_ended(void *transfer, CURLcode code)
{
    struct fetch *fetch = transfer;
    if (code == CURLE_OK && !fetch->headers_ended)
        code = CURLE_PARTIAL_FILE; /* curl calls that a success */
    long status = 0;
    curl_easy_getinfo(fetch->handle, CURLINFO_RESPONSE_CODE, &status);
    bool huge_error_page = fetch->result.too_large && fetch->headers_ended && status != 200;
    if (code == CURLE_OK || huge_error_page)
        read_reply(fetch);
    else
        read_failure(fetch, code);
    curl_loop_remove(fetch->fetcher->loop, fetch->handle);
    fetch->done(&fetch->result, fetch->arg);
    fetch_cancel(fetch);
}

static void on_deadline(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct fetch *fetch = arg;
    /* After a stall its reply may have been read in this very turn: let that be collected first. */
    if (!fetch->overdue) {
        fetch->overdue = true;
        event_active(fetch->deadline, EV_TIMEOUT, 0);
        return;
    }
    (void)snprintf(fetch->detail, sizeof fetch->detail, "timed out after %s",
                   duration_format(fetch->timeout_ms).text);
    fetch_transfer_ended(fetch, CURLE_OPERATION_TIMEDOUT);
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
    const char *proxy = url->https ? fetcher->https_proxy : fetcher->http_proxy;
    /* The copy that libcurl before 8.3 makes of a parsed URL lacks an IPv6 address's %zone. */
    curl_easy_setopt(fetch->handle, CURLOPT_CURLU, renamed || strchr(url->text, '%') ? NULL : url->parsed);
    curl_easy_setopt(fetch->handle, CURLOPT_URL, renamed ? renamed : url->text);
    curl_easy_setopt(fetch->handle, CURLOPT_CONNECT_TO, fetch->connect_to);
    curl_easy_setopt(fetch->handle, CURLOPT_PROXY,
                     url->loopback ? "" : proxy); /* curl itself reads no_proxy */
    curl_easy_setopt(fetch->handle, CURLOPT_CONNECTTIMEOUT_MS, (long)fetch->timeout_ms);
}

static void set_message_options(struct fetch *fetch, const struct fetch_request *request)
{
    CURL *handle = fetch->handle;
    for (size_t i = 0; i < FETCH_MAX_HEADERS; i++)
        if (request->headers[i])
            fetch->headers = must_have(curl_slist_append(fetch->headers, request->headers[i]));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, fetch->headers);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body)
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request->body);
    else
        curl_easy_setopt(handle, CURLOPT_HTTPGET, 1L);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, fetch);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, fetch);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, fetch->detail);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, fetch);
}

struct fetch *fetch_start(struct fetcher *fetcher, const struct fetch_request *request, fetch_done *done,
                          void *arg)
{
    struct fetch *fetch = memory_new(1, sizeof *fetch);
    fetch->fetcher = fetcher;
    fetch->handle = fetcher_take_handle(fetcher);
    fetch->timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : 1;
    fetch->result.url = request->url;
    fetch->result.max_age_ms = -1;
    fetch->done = done;
    fetch->arg = arg;
    set_destination(fetch, request->url);
    set_message_options(fetch, request);
    fetch->deadline = must_have(evtimer_new(fetcher->base, on_deadline, fetch));
    timer_start(fetch->deadline, fetch->timeout_ms);
    curl_loop_add(fetcher->loop, fetch->handle);
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    fetcher_return_handle(fetch->fetcher, fetch->handle, fetch->result.status == 200);
    curl_slist_free_all(fetch->headers);
    curl_slist_free_all(fetch->connect_to);
    event_free(fetch->deadline);
    text_free(&fetch->result.body);
    memory_free(fetch);
}

json_object *fetch_result_json(struct fetch_result *result)
{
    bool cut_short = false;
    struct json_rules rules = { .allow_repeated_keys = true, .cut_short = &cut_short };
    struct error cause;
    text_drop_byte_order_mark(&result->body);
    json_object *document = json_parse_object(&result->body, &rules, &cause);
    if (!document && cut_short && !result->length_known) {
        result->outcome = OUTCOME_TRANSIENT;
        error_set(&result->error, "the reply of %s was cut short", result->url->shown);
    } else if (!document) {
        result->outcome = OUTCOME_PERMANENT;
        error_set(&result->error, "the reply of %s is not valid JSON (%s); check the URL", result->url->shown,
                  cause.text);
    }
    return document;
}
