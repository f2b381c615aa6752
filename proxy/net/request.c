#include "net/request_private.h"

#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <stdio.h>

#include "base/json_write.h"
#include "net/tls_server.h"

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

bool request_path_is(const struct request *request, const char *path)
{
    const char *target = evhttp_request_get_uri(request->http);
    return starts_with(target, path) && strcspn(target, "?") == strlen(path);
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

char *request_client_subject(const struct request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);
    SSL *tls = connection ? bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(connection)) : NULL;
    return tls ? tls_client_name(tls) : NULL;
}

bool request_may_wait_as_stranger(const struct request *request)
{
    return request->held <= request->max_connections - request->max_connections / 2;
}

bool request_may_wait_with_grant(const struct request *request)
{
    return request->held <= request->max_connections - request->max_connections / 4;
}

void request_add_reply_header(struct request *request, const char *name, const char *value)
{
    evhttp_add_header(evhttp_request_get_output_headers(request->http), name, value);
}

void request_reply(struct request *request, int status, const char *content_type, const char *body)
{
    size_t length = strlen(body);
    char digits[24];
    (void)snprintf(digits, sizeof digits, "%zu", length);
    request_add_reply_header(request, "Content-Type", content_type);
    request_add_reply_header(request, "Content-Length", digits);
    /* With a method that we never serve, we cannot be sure where the request ended. */
    if (*request->end_keep_alive || !(request_is_get(request) || request_is_post(request)))
        request_add_reply_header(request, "Connection", "close");
    if (method_of(request) != EVHTTP_REQ_HEAD) /* evhttp would send it */
        evbuffer_add(evhttp_request_get_output_buffer(request->http), body, length);
    guard_reply(request->connection, request->http, status, status == 429 ? "Too Many Requests" : NULL);
    memory_free(request);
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
