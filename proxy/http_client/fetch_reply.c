#include "http_client/fetch_reply.h"

#include <stdlib.h>
#include <strings.h>

enum { MAX_HEADER_BYTES = 64 * 1024, MAX_WAIT_S = 86400 };
enum { HEADER_OVERHEAD = 96 };                           /* libcurl keeps a record of each line */
enum { LARGE_REPLY = 64 * 1024, MAX_LARGE_REPLIES = 8 }; /* in one pool at once, as peers may stall in them */

static bool hold(struct fetch_reply *reply, size_t count)
{
    unsigned *large_replies = &reply->fetcher->pool->large_replies;
    if (reply->stored <= LARGE_REPLY && reply->stored + count > LARGE_REPLY) {
        reply->crowded_out = *large_replies == MAX_LARGE_REPLIES;
        if (reply->crowded_out)
            return false;
        ++*large_replies;
    }
    reply->stored += count;
    return true;
}

bool fetch_reply_streams(const struct fetch_reply *reply)
{
    long status = 0;
    if (reply->arrival && reply->handle)
        curl_easy_getinfo(reply->handle, CURLINFO_RESPONSE_CODE, &status);
    return status == 200;
}

static size_t on_body(char *data, size_t size, size_t count, void *arg)
{
    struct fetch_reply *reply = arg;
    reply->result.too_large = size * count > reply->max_body - reply->result.body.length;
    bool streams = fetch_reply_streams(reply);
    if (reply->result.too_large || (!streams && !hold(reply, size * count)))
        return 0;
    if (streams) /* not from inside libcurl, where no transfer may be stopped */
        event_active(reply->arrival, EV_READ, 0);
    text_add_bytes(&reply->result.body, data, size * count);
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

/* RFC 9110 section 6.6.1. */
static int64_t date_of(const char *line, size_t length)
{
    OWNED_STRING header = must_have(strndup(line, length));
    time_t date = curl_getdate(header + strlen("Date:"), NULL);
    return date > 0 && date < LAST_DATE ? date : 0;
}

/* RFC 9111 section 5.1. */
static int64_t age_of(const char *line, size_t length)
{
    OWNED_STRING header = must_have(strndup(line, length));
    unsigned long seconds = strtoul(header + strlen("Age:"), NULL, 10);
    return (int64_t)(seconds < MAX_WAIT_S ? seconds : MAX_WAIT_S) * 1000;
}

static void note_etag(struct fetch_result *result, const char *line, size_t length)
{
    OWNED_TEXT value = { 0 };
    text_add_bytes(&value, line + strlen("ETag:"), length - strlen("ETag:"));
    text_trim(&value);
    if (value.length < sizeof result->etag && is_visible_word(value.data))
        memcpy(result->etag, value.data, value.length + 1);
}

/* Never the server's own word, which could be a credential that we sent. */
static const char *encoding_named(const char *name)
{
    static const char *const known[] = { "gzip", "deflate", "br", "zstd", "compress" };
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (strcasecmp(name, known[i]) == 0)
            return known[i];
    return "unknown";
}

static void note_encodings(struct fetch_result *result, const char *line, size_t length)
{
    OWNED_STRING header = must_have(strndup(line, length));
    OWNED_STRINGS names = { 0 };
    strings_add_split(&names, header + strcspn(header, ":"), ":, \t\r\n");
    for (size_t i = 0; i < names.count; i++)
        if (strcasecmp(names.items[i], "identity") != 0 && strcasecmp(names.items[i], "chunked") != 0)
            (void)snprintf(result->encoding, sizeof result->encoding, "%s", encoding_named(names.items[i]));
}

/* Of several, the one that names an error (RFC 6750 section 3). */
static void note_challenge(struct fetch_result *result, const char *line, size_t length)
{
    OWNED_TEXT value = { 0 };
    text_add_bytes(&value, line + strlen("WWW-Authenticate:"), length - strlen("WWW-Authenticate:"));
    text_trim(&value);
    if (!strcasestr(result->challenge, "error"))
        (void)snprintf(result->challenge, sizeof result->challenge, "%s", value.data);
}

static size_t on_header(char *line, size_t size, size_t count, void *arg)
{
    struct fetch_reply *reply = arg;
    size_t length = size * count;
    if (is_header(line, length, "Content-Encoding:") || is_header(line, length, "Transfer-Encoding:"))
        note_encodings(&reply->result, line, length);
    if (is_header(line, length, "HTTP/"))
        reply->result.length_known = reply->headers_ended = false; /* an interim reply may have come first */
    else if (is_header(line, length, "Content-Length:") || is_header(line, length, "Transfer-Encoding:"))
        reply->result.length_known = true;
    else if (is_header(line, length, "Cache-Control:"))
        reply->result.max_age_ms = max_age_of(line, length);
    else if (is_header(line, length, "Date:") && !reply->fetcher->pool->keeps_connections)
        reply->result.date = date_of(line, length); /* too slow to do for each mint */
    else if (is_header(line, length, "Age:"))
        reply->result.age_ms = age_of(line, length);
    else if (is_header(line, length, "ETag:"))
        note_etag(&reply->result, line, length);
    else if (is_header(line, length, "WWW-Authenticate:"))
        note_challenge(&reply->result, line, length);
    else if (line[0] == '\r' || line[0] == '\n')
        reply->headers_ended = true;
    long status = 0;
    if (reply->extent == FETCH_HEAD_ONLY && reply->headers_ended &&
        curl_easy_getinfo(reply->handle, CURLINFO_RESPONSE_CODE, &status) == CURLE_OK && status >= 200)
        return 0;
    reply->header_bytes += length;
    reply->result.too_large = reply->header_bytes > MAX_HEADER_BYTES;
    return !reply->result.too_large && hold(reply, length + HEADER_OVERHEAD) ? length : 0;
}

static CURLcode on_tls_context(CURL *handle, void *context, void *arg)
{
    (void)handle;
    struct fetch_reply *reply = arg;
    tls_trace_begin(&reply->tls, context);
    return fetcher_apply_tls(reply->fetcher, context);
}

void fetch_reply_attach(struct fetch_reply *reply, CURL *handle)
{
    reply->handle = handle;
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_FUNCTION, on_tls_context);
    curl_easy_setopt(handle, CURLOPT_SSL_CTX_DATA, reply);
    curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, on_header);
    curl_easy_setopt(handle, CURLOPT_HEADERDATA, reply);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, reply);
    curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, reply->detail);
}

void fetch_reply_free(struct fetch_reply *reply)
{
    reply->fetcher->pool->large_replies -= reply->stored > LARGE_REPLY;
    tls_trace_end(&reply->tls);
    text_free(&reply->result.body);
}

static enum outcome judge_status(const struct fetch_reply *reply, long status)
{
    bool listed =
        status >= 0 && status < HTTP_STATUS_LIMIT && reply->fetcher->pool->loop->retry_statuses[status];
    return listed ? OUTCOME_TRANSIENT : outcome_of_status(status);
}

static void explain_encoding(struct fetch_result *result)
{
    error_set(&result->error,
              "the reply of %s has the encoding \"%s\", which we did not ask for; turn compression off in "
              "the server or its gateway",
              result->url->shown, result->encoding);
}

static void read_reply(struct fetch_reply *reply)
{
    struct fetch_result *result = &reply->result;
    curl_easy_getinfo(reply->handle, CURLINFO_RESPONSE_CODE, &result->status);
    result->outcome = judge_status(reply, result->status);
    if (result->outcome == OUTCOME_OK)
        return;
    curl_off_t retry_after = 0;
    curl_easy_getinfo(reply->handle, CURLINFO_RETRY_AFTER, &retry_after);
    if (retry_after > 0)
        result->retry_after_ms = (retry_after < MAX_WAIT_S ? retry_after : MAX_WAIT_S) * 1000;
    curl_easy_getinfo(reply->handle, CURLINFO_REDIRECT_URL, &result->location);
    error_set(&result->error, "%s answered HTTP %ld%s%s", result->url->shown, result->status, result->route,
              fix_for_status(result->status, result->outcome));
}

static void read_transfer_failure(struct fetch_reply *reply, CURLcode code)
{
    if (reply->tls.verify_error) { /* libcurl reports whichever of OpenSSL's errors came first */
        code = CURLE_PEER_FAILED_VERIFICATION;
        (void)snprintf(reply->detail, sizeof reply->detail, "SSL certificate problem: %s",
                       X509_verify_cert_error_string(reply->tls.verify_error));
    }
    if (code == CURLE_BAD_CONTENT_ENCODING)
        *reply->detail = '\0'; /* newer libcurls quote the header, which may repeat a credential */
    reply->result.outcome = outcome_of_transfer(code, &reply->tls);
    bool about_ca = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE;
    bool about_variables = code == CURLE_PEER_FAILED_VERIFICATION &&
                           !tls_files_authorities(reply->fetcher->tls) && system_roots_are_replaced();
    error_set(&reply->result.error, "%s%s: %s%s%s%s", reply->result.url->shown, reply->result.route,
              *reply->detail ? reply->detail : curl_easy_strerror(code),
              fix_for_transfer(code, &reply->tls, reply->proxy != NULL),
              about_ca ? reply->fetcher->ca_setting : "",
              about_variables ? ", or in SSL_CERT_FILE or SSL_CERT_DIR, which replace the system's CAs" : "");
}

static void read_failure(struct fetch_reply *reply, CURLcode code)
{
    struct fetch_result *result = &reply->result;
    const char *shown = result->url->shown;
    result->outcome = OUTCOME_PERMANENT;
    result->unsent = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST;
    long tunnel_status = 0;
    if (reply->handle && reply->proxy)
        curl_easy_getinfo(reply->handle, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (result->too_large) {
        error_set(&result->error,
                  "the reply of %s is over the limit of %zu MiB, or 64 KiB of headers; check the URL", shown,
                  reply->max_body >> 20);
    } else if (reply->crowded_out) {
        result->outcome = OUTCOME_TRANSIENT;
        error_set(&result->error,
                  "gave up on the reply of %s: too many replies of over 64 KiB are arriving at once; "
                  "look for dependencies that stall",
                  shown);
    } else if (reply->proxy && !reply->proxy->hop.host) {
        error_set(&result->error, "%s: the URL in %s is malformed; " HTTP_PROXY_FORM, shown,
                  reply->proxy->variable);
    } else if (reply->proxy && tunnel_status >= 300) {
        result->outcome = judge_status(reply, tunnel_status);
        error_set(&result->error, "%s: the proxy in %s answered CONNECT with HTTP %ld; check it%s", shown,
                  reply->proxy->variable, tunnel_status,
                  reply->proxy == &reply->fetcher->proxies.forced ? "" : ", or list the host in NO_PROXY");
    } else if (code == CURLE_BAD_CONTENT_ENCODING && *result->encoding) {
        explain_encoding(result);
    } else {
        read_transfer_failure(reply, code);
    }
}

void fetch_reply_end(struct fetch_reply *reply, CURLcode code)
{
    if (code == CURLE_OK && reply->extent == FETCH_CONNECTION) {
        reply->result.outcome = OUTCOME_OK;
        return;
    }
    if (code == CURLE_WRITE_ERROR && reply->extent == FETCH_HEAD_ONLY && reply->headers_ended)
        code = CURLE_OK;
    if (code == CURLE_OK && !reply->headers_ended)
        code = CURLE_PARTIAL_FILE; /* curl calls that a success */
    if (reply->proxy)
        (void)snprintf(reply->result.route, sizeof reply->result.route, " through the proxy in %s",
                       reply->proxy->variable);
    long status = 0;
    if (reply->handle)
        curl_easy_getinfo(reply->handle, CURLINFO_RESPONSE_CODE, &status);
    bool huge_error_page = reply->result.too_large && reply->headers_ended && status != 200;
    if (code == CURLE_OK || huge_error_page)
        read_reply(reply);
    else
        read_failure(reply, code);
}

json_object *fetch_result_json(struct fetch_result *result)
{
    bool cut_short = false;
    struct json_rules rules = { .allow_repeated_keys = true, .cut_short = &cut_short };
    struct error cause;
    text_drop_byte_order_mark(&result->body);
    json_object *document = json_parse_object(&result->body, &rules, &cause);
    if (!document && *result->encoding) {
        result->outcome = OUTCOME_PERMANENT;
        explain_encoding(result);
    } else if (!document && cut_short && !result->length_known) {
        result->outcome = OUTCOME_TRANSIENT;
        error_set(&result->error, "the reply of %s was cut short", result->url->shown);
    } else if (!document) {
        result->outcome = OUTCOME_PERMANENT;
        error_set(&result->error, "the reply of %s is not valid JSON (%s); check the URL", result->url->shown,
                  cause.text);
    }
    return document;
}
