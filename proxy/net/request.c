#include "net/request_private.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <event2/keyvalq_struct.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <strings.h>
#include <sys/queue.h>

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

/* SPIFFE and cert-manager leave the subject empty, and put the identity in an alternative name. */
static char *name_without_subject(const X509 *certificate)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    STACK_OF(CONF_VALUE) *printed = names ? i2v_GENERAL_NAMES(NULL, names, NULL) : NULL;
    const CONF_VALUE *first = sk_CONF_VALUE_value(printed, 0);
    char *name =
        first && first->value ? string_format("%s:%.255s", first->name, first->value) : string_copy("");
    sk_CONF_VALUE_pop_free(printed, X509V3_conf_free);
    GENERAL_NAMES_free(names);
    return name;
}

char *request_client_subject(const struct request *request)
{
    struct evhttp_connection *connection = evhttp_request_get_connection(request->http);
    SSL *tls = connection ? bufferevent_openssl_get_ssl(evhttp_connection_get_bufferevent(connection)) : NULL;
    X509 *certificate = tls ? SSL_get0_peer_certificate(tls) : NULL;
    if (!certificate)
        return NULL;
    if (X509_NAME_entry_count(X509_get_subject_name(certificate)) == 0)
        return name_without_subject(certificate);
    char subject[256];
    return string_copy(X509_NAME_oneline(X509_get_subject_name(certificate), subject, sizeof subject));
}

bool request_may_wait_as_stranger(const struct request *request)
{
    return request->held <= request->max_connections - request->max_connections / 2;
}

bool request_may_wait_with_grant(const struct request *request)
{
    return request->held <= request->max_connections - request->max_connections / 4;
}

/* RFC 9110 section 5.6.2. */
static bool is_token(const char *name)
{
    const char *at = name;
    while (*at && (isalnum((unsigned char)*at) || strchr("!#$%&'*+-.^_`|~", *at)))
        at++;
    return at > name && !*at;
}

/* RFC 9112 section 6.3. */
const char *request_ambiguity(const struct request *request)
{
    unsigned framings = 0;
    unsigned authorizations = 0;
    struct evkeyval *header;
    TAILQ_FOREACH(header, evhttp_request_get_input_headers(request->http), next) {
        if (!is_token(header->key))
            return "a header name holds a space or another character that it may not";
        framings +=
            !strcasecmp(header->key, "Content-Length") || !strcasecmp(header->key, "Transfer-Encoding");
        authorizations += !strcasecmp(header->key, "Authorization");
    }
    if (authorizations > 1)
        return "send one Authorization header";
    if (framings > 1)
        return "send one Content-Length or one Transfer-Encoding header";
    const char *length = request_header(request, "Content-Length");
    const char *encoding = request_header(request, "Transfer-Encoding");
    if (length && (!*length || length[strspn(length, "0123456789")]))
        return "Content-Length must be digits only";
    if (encoding && strcasecmp(encoding, "chunked") != 0)
        return "the only Transfer-Encoding accepted is chunked";
    /* For some methods evhttp leaves the body on the wire, where it would run as the next request. */
    bool has_body = encoding || (length && length[strspn(length, "0")]);
    if (has_body && method_of(request) == EVHTTP_REQ_HEAD)
        return "a HEAD request may not have a body";
    return NULL;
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
