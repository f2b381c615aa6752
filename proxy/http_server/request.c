#include <ctype.h>
#include <event2/buffer.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <stdio.h>
#include <strings.h>
#include <sys/queue.h>

#include "base/json_write.h"
#include "http_server/request.h"
#include "net/url.h"

enum { WORTH_FREEING = 4096 };

static enum evhttp_cmd_type method_of(const struct request *request)
{
    return evhttp_request_get_command(request->http);
}

bool request_is_get(const struct request *request)
{
    return method_of(request) == EVHTTP_REQ_GET || method_of(request) == EVHTTP_REQ_HEAD;
}

bool request_is_post(const struct request *request)
{
    return method_of(request) == EVHTTP_REQ_POST;
}

bool request_path_is(const struct request *request, const char *start, const char *rest)
{
    const char *target = evhttp_request_get_uri(request->http);
    const char *end = url_path_skip(url_path_skip(target, start), rest);
    return end == target + strcspn(target, "?");
}

const char *request_path_after(const struct request *request, const char *start)
{
    return url_path_skip(evhttp_request_get_uri(request->http), start);
}

const char *request_query(const struct request *request)
{
    const char *mark = strchr(evhttp_request_get_uri(request->http), '?');
    return mark ? mark + 1 : "";
}

const char *request_header(const struct request *request, const char *name)
{
    const char *value = evhttp_find_header(evhttp_request_get_input_headers(request->http), name);
    return value ? value + strspn(value, " \t") : NULL; /* evhttp trims only the end */
}

void request_body(const struct request *request, struct text *out)
{
    struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
    size_t length = evbuffer_get_length(body);
    if (length > 0)
        evbuffer_copyout(body, text_extend(out, length), length);
}

const char *request_peer(const struct request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);
    char *address = NULL;
    ev_uint16_t port = 0;
    if (connection)
        evhttp_connection_get_peer(connection, &address, &port);
    if (address && starts_with(address, "::ffff:"))
        return address + strlen("::ffff:");
    return address ? address : "";
}

void request_client_identity(const struct request *request, struct client_identity *out)
{
    const SSL *tls = connection_tls(request->connection);
    if (tls)
        tls_client_identity(tls, out);
}

bool request_may_wait(const struct request *request)
{
    return connection_may_wait(request->connection);
}

static bool park(struct request *request, unsigned most)
{
    if (*request->parked_count - request->parked >= most || !request_may_wait(request))
        return false;
    *request->parked_count += !request->parked;
    request->parked = true;
    return true;
}

bool request_park_unauthenticated(struct request *request)
{
    return park(request, request->max_connections - request->max_connections / 2);
}

bool request_park_with_grant(struct request *request)
{
    return park(request, request->max_connections - request->max_connections / 4);
}

void request_replace_input(struct request *request, size_t cost)
{
    size_t kept = connection_request_cost(request->connection);
    if (kept > WORTH_FREEING) {
        struct evkeyvalq *headers = evhttp_request_get_input_headers(request->http);
        struct evbuffer *body = evhttp_request_get_input_buffer(request->http);
        OWNED_STRING keep_alive = string_copy(evhttp_find_header(headers, "Connection")); /* for the reply */
        evhttp_clear_headers(headers);
        evbuffer_drain(body, evbuffer_get_length(body));
        if (keep_alive)
            evhttp_add_header(headers, "Connection", keep_alive);
        kept = 2 * strlen(evhttp_request_get_uri(request->http)) + (keep_alive ? strlen(keep_alive) : 0);
    }
    connection_set_request_cost(request->connection, kept + cost);
}

static bool announces_body(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");
    return request_header(request, "Transfer-Encoding") || (length && length[strspn(length, "0")]);
}

void request_accept_any_method(struct request *request)
{
    request->serves_any_method = !announces_body(request) && method_of(request) != EVHTTP_REQ_CONNECT;
}

void request_add_reply_header(struct request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request->http), name, value);
}

/* Returns where the body goes, or NULL if none is sent. */
static struct evbuffer *begin_reply(struct request *request, const char *content_type, size_t length)
{
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%zu", length);
    if (content_type)
        request_add_reply_header(request, "Content-Type", content_type);
    request_add_reply_header(request, "Content-Length", digits);
    /* With a method that we never serve, we cannot be sure where the request ended. */
    if (*request->end_keep_alive ||
        !(request_is_get(request) || request_is_post(request) || request->serves_any_method))
        request_add_reply_header(request, "Connection", "close");
    bool head = method_of(request) == EVHTTP_REQ_HEAD; /* evhttp would send a body all the same */
    return head ? NULL : evhttp_request_get_output_buffer(request->http);
}

static void end_reply(struct request *request, int status, size_t cost)
{
    *request->parked_count -= request->parked;
    connection_reply(request->connection, request->http, status, status == 429 ? "Too Many Requests" : NULL,
                     cost);
    memory_free(request);
}

void request_reply(struct request *request, int status, const char *content_type, const char *body)
{
    size_t length = strlen(body);
    struct evbuffer *output = begin_reply(request, content_type, length);
    if (output)
        evbuffer_add(output, body, length);
    end_reply(request, status, output ? 2 * length : 0); /* libevent rounds a buffer up to a power of two */
}

void request_reply_empty(struct request *request, int status)
{
    size_t size = 0;
    const struct evkeyval *header;
    TAILQ_FOREACH(header, evhttp_request_get_output_headers(request->http), next)
        size += strlen(header->value);
    begin_reply(request, NULL, 0);
    end_reply(request, status, 3 * size); /* the headers, and their copy in the buffer */
}

void request_reply_shared(struct request *request, int status, const char *content_type,
                          struct evbuffer *body)
{
    struct evbuffer *output = begin_reply(request, content_type, evbuffer_get_length(body));
    if (output)
        evbuffer_add_buffer_reference(output, body);
    end_reply(request, status, 0);
}

void request_reply_error(struct request *request, int status, const char *error, const char *description)
{
    OWNED_TEXT body = { 0 };
    text_add(&body, "{");
    json_write_member(&body, "error", error);
    json_write_member(&body, "error_description", description);
    text_add(&body, "}\n");
    request_reply(request, status, CONTENT_JSON, body.data);
}

/* Finds requests that evhttp reads one way, and a gateway in front of us might read another. */

/* RFC 9110 section 5.6.2. */
static bool is_token(const char *name)
{
    const char *at = name;
    while (*at && (isalnum((unsigned char)*at) || strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at > name && !*at;
}

/* RFC 9112 section 6.3. */
const char *request_framing_error(const struct request *request)
{
    if (connection_had_stray_nul(request->connection))
        return "the request line or a header holds a NUL byte";
    unsigned framings = 0;
    unsigned authorizations = 0;
    const struct evkeyvalq *headers = evhttp_request_get_input_headers(request->http);
    const struct evkeyval *header;
    TAILQ_FOREACH(header, headers, next) {
        if (!is_token(header->key))
            return "a header name holds a space or another character that it may not";
        if (strchr(header->value, '\r'))
            return "a header holds a carriage return";
        framings +=
            !strcasecmp(header->key, "Content-Length") || !strcasecmp(header->key, "Transfer-Encoding");
        authorizations += !strcasecmp(header->key, "Authorization");
    }
    if (authorizations > 1)
        return "send one Authorization header";
    if (framings > 1)
        return "send one Content-Length or one Transfer-Encoding header";
    const char *length = request_header(request, "Content-Length");
    /* Untrimmed: after a tab or a folded line, libevent before 2.1.13 does not see the chunks. */
    const char *encoding = evhttp_find_header(headers, "Transfer-Encoding");
    if (length && (!*length || length[strspn(length, "0123456789")]))
        return "Content-Length must be digits only";
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return "the only Transfer-Encoding accepted is chunked, after one space";
    if (encoding && !connection_speaks_http_1_1(request->connection)) /* section 6.1 */
        return "Transfer-Encoding needs HTTP/1.1";
    /* For some methods evhttp leaves the body on the wire, where it would run as the next request. */
    if (announces_body(request) && evhttp_request_get_command(request->http) == EVHTTP_REQ_HEAD)
        return "a HEAD request may not have a body";
    return NULL;
}
