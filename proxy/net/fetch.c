#include "net/fetch.h"

#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "net/curl_loop.h"
#include "net/failure.h"

enum { MAX_CONNECTIONS = 128, MAX_HEADER_BYTES = 64 * 1024, DNS_CACHE_S = 5, MAX_WAIT_S = 86400 };

struct fetcher {
    struct event_base *base;
    struct curl_loop *loop;
    struct tls_files *tls;
    unsigned tls_generation;
    char *server_name;
    char *unix_socket;
    bool skip_verify;
    const char *ca_setting;
    const char *http_proxy;
    const char *https_proxy;
    int64_t dropped_at; /* 0 if never */
};

struct fetch {
    struct fetcher *fetcher;
    CURL *handle;
    struct curl_slist *headers;
    struct curl_slist *connect_to;
    struct event *deadline; /* ours, since curl's stands still while a fetch waits for a connection */
    int64_t timeout_ms;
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

static void on_transfer_done(void *transfer, CURLcode code)
{
    struct fetch *fetch = transfer;
    struct fetch_result *result = &fetch->result;
    if (code == CURLE_OK && !fetch->headers_ended)
        code = CURLE_PARTIAL_FILE; /* curl calls that a success */
    long status = 0;
    curl_easy_getinfo(fetch->handle, CURLINFO_RESPONSE_CODE, &status);
    if (result->too_large && fetch->headers_ended &&
        status != 200) { /* a huge error page is still that error */
        read_reply(fetch);
    } else if (result->too_large) {
        result->outcome = OUTCOME_PERMANENT;
        error_set(&result->error,
                  "the reply of %s is over the limit of 1 MiB, or 64 KiB of headers; check the URL",
                  result->url->shown);
    } else if (strstr(fetch->detail, "Unsupported proxy")) { /* curl's text would repeat its password */
        result->outcome = OUTCOME_PERMANENT;
        error_set(&result->error,
                  "%s: the URL in http_proxy, https_proxy or all_proxy is malformed; write http://HOST:PORT, "
                  "with any password percent-encoded",
                  result->url->shown);
    } else if (code != CURLE_OK) {
        long proxy_status = 0;
        curl_easy_getinfo(fetch->handle, CURLINFO_HTTP_CONNECTCODE, &proxy_status);
        result->outcome = outcome_of_transfer(code, fetch->detail, proxy_status);
        bool about_ca = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
        error_set(&result->error, "%s: %s%s%s", result->url->shown,
                  *fetch->detail ? fetch->detail : curl_easy_strerror(code),
                  cure_for_transfer(code, fetch->detail), about_ca ? fetch->fetcher->ca_setting : "");
    } else {
        read_reply(fetch);
    }
    curl_loop_remove(fetch->fetcher->loop, fetch->handle);
    fetch->done(result, fetch->arg);
    fetch_cancel(fetch);
}

static void on_deadline(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct fetch *fetch = arg;
    (void)snprintf(fetch->detail, sizeof fetch->detail, "timed out after %s",
                   duration_format(fetch->timeout_ms).text);
    on_transfer_done(fetch, CURLE_OPERATION_TIMEDOUT);
}

static CURLcode apply_tls_files(CURL *handle, void *context, void *files)
{
    (void)handle;
    return tls_files_apply(files, context) ? CURLE_OK : CURLE_SSL_CERTPROBLEM;
}

static void use_server_name(struct fetch *fetch, const struct url *url)
{
    OWNED_STRING renamed = url_with_host(url, fetch->fetcher->server_name);
    OWNED_STRING route = string_format("::%s:%s", url->host, url->port);
    OWNED_STRING host = string_format("Host: %s:%s", url->host, url->port);
    fetch->connect_to = must_have(curl_slist_append(NULL, route));
    fetch->headers = must_have(curl_slist_append(fetch->headers, host));
    curl_easy_setopt(fetch->handle, CURLOPT_URL, renamed);
    curl_easy_setopt(fetch->handle, CURLOPT_CONNECT_TO, fetch->connect_to);
}

static void set_tls_options(struct fetch *fetch, const struct url *url)
{
    struct fetcher *fetcher = fetch->fetcher;
    CURL *handle = fetch->handle;
    curl_easy_setopt(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    /* Debian's built-in directory would add the system's roots to a custom CA, and turns the CA cache off. */
    curl_easy_setopt(handle, CURLOPT_CAPATH, NULL);
    if (tls_files_have_ca(fetcher->tls))
        curl_easy_setopt(handle, CURLOPT_CAINFO, NULL);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, apply_tls_files);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, fetcher->tls);
    curl_easy_setopt(handle, CURLOPT_SSL_SESSIONID_CACHE, 0L); /* resuming would skip a changed CA */
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, fetcher->skip_verify ? 0L : 1L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, fetcher->skip_verify ? 0L : 2L);
    if (fetcher->server_name)
        use_server_name(fetch, url);
}

/* curl cannot empty its pool, but it can refuse connections by age, in whole seconds from 1 up. */
static void avoid_dropped_connections(struct fetcher *fetcher, CURL *handle)
{
    if (fetcher->tls_generation != tls_files_generation(fetcher->tls))
        fetcher_drop_connections(fetcher);
    if (!fetcher->dropped_at)
        return;
    long max_age_s = (long)((clock_monotonic_ms() - fetcher->dropped_at) / 1000) - 1;
    if (max_age_s > 0) {
        curl_easy_setopt(handle, CURLOPT_MAXLIFETIME_CONN, max_age_s);
    } else {
        curl_easy_setopt(handle, CURLOPT_FRESH_CONNECT, 1L);
        curl_easy_setopt(handle, CURLOPT_FORBID_REUSE, 1L);
    }
}

static void set_connection_options(struct fetch *fetch, const struct url *url)
{
    struct fetcher *fetcher = fetch->fetcher;
    CURL *handle = fetch->handle;
    const char *proxy = url->https ? fetcher->https_proxy : fetcher->http_proxy;
    curl_easy_setopt(handle, CURLOPT_URL, url->text);
    curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(handle, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(handle, CURLOPT_PROXY, url->loopback ? "" : proxy); /* curl itself reads no_proxy */
    curl_easy_setopt(handle, CURLOPT_UNIX_SOCKET_PATH, fetcher->unix_socket);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_QUICK_EXIT, 1L); /* else giving up on hung DNS blocks the loop */
    curl_easy_setopt(handle, CURLOPT_DNS_CACHE_TIMEOUT, (long)DNS_CACHE_S);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, (long)fetch->timeout_ms);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 4096L); /* both are allocated and wiped for each transfer */
    curl_easy_setopt(handle, CURLOPT_UPLOAD_BUFFERSIZE, 16384L);
    avoid_dropped_connections(fetcher, handle);
    if (url->https)
        set_tls_options(fetch, url);
}

static void set_message_options(struct fetch *fetch, const struct fetch_request *request)
{
    CURL *handle = fetch->handle;
    for (size_t i = 0; request->headers && i < request->headers->count; i++)
        fetch->headers = must_have(curl_slist_append(fetch->headers, request->headers->items[i]));
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, fetch->headers);
    curl_easy_setopt(handle, CURLOPT_USERAGENT, "token-issuer-proxy/" VERSION);
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request->method);
    if (request->body)
        curl_easy_setopt(handle, CURLOPT_COPYPOSTFIELDS, request->body);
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
    fetch->handle = must_have(curl_easy_init());
    fetch->timeout_ms = request->timeout_ms > 0 ? request->timeout_ms : 1;
    fetch->result.url = request->url;
    fetch->result.max_age_ms = -1;
    fetch->done = done;
    fetch->arg = arg;
    set_connection_options(fetch, request->url);
    set_message_options(fetch, request);
    fetch->deadline = must_have(evtimer_new(fetcher->base, on_deadline, fetch));
    struct timeval timeout = timeval_of_ms(fetch->timeout_ms);
    event_add(fetch->deadline, &timeout);
    curl_loop_add(fetcher->loop, fetch->handle);
    return fetch;
}

void fetch_cancel(struct fetch *fetch)
{
    if (!fetch)
        return;
    curl_easy_cleanup(fetch->handle); /* which leaves the loop first */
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

static const char *proxy_from_environment(const char *lower, const char *upper)
{
    const char *const names[] = { lower, upper, "all_proxy", "ALL_PROXY" };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return value;
    }
    return "";
}

struct fetcher *fetcher_new(struct supervisor *supervisor, const struct fetcher_options *options,
                            struct error *error)
{
    struct tls_files *tls = tls_files_new(supervisor->watcher, &options->tls, error);
    if (!tls)
        return NULL;
    struct fetcher *fetcher = memory_new(1, sizeof *fetcher);
    *fetcher = (struct fetcher){
        .base = supervisor->base,
        .loop = curl_loop_new(supervisor->base, MAX_CONNECTIONS, on_transfer_done),
        .tls = tls,
        .tls_generation = tls_files_generation(tls),
        .server_name = string_copy(options->server_name),
        .unix_socket = string_copy(options->unix_socket),
        .skip_verify = options->skip_verify,
        .ca_setting = options->ca_setting ? options->ca_setting : "ca_file",
        .http_proxy = proxy_from_environment("http_proxy", "HTTP_PROXY"),
        .https_proxy = proxy_from_environment("https_proxy", "HTTPS_PROXY"),
    };
    return fetcher;
}

void fetcher_free(struct fetcher *fetcher)
{
    if (!fetcher)
        return;
    curl_loop_free(fetcher->loop);
    tls_files_free(fetcher->tls);
    memory_free(fetcher->server_name);
    memory_free(fetcher->unix_socket);
    memory_free(fetcher);
}

void fetcher_drop_connections(struct fetcher *fetcher)
{
    fetcher->dropped_at = clock_monotonic_ms();
    fetcher->tls_generation = tls_files_generation(fetcher->tls);
}
