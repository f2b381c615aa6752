/* Finds requests that evhttp reads one way, and a gateway in front of us might read another. */
#include <ctype.h>
#include <event2/http.h>
#include <event2/keyvalq_struct.h>
#include <strings.h>
#include <sys/queue.h>

#include "http_server/request_private.h"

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
    bool has_body = encoding || (length && length[strspn(length, "0")]);
    if (has_body && evhttp_request_get_command(request->http) == EVHTTP_REQ_HEAD)
        return "a HEAD request may not have a body";
    return NULL;
}
