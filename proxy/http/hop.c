#include "http/hop.h"

#include <strings.h>

#include "http/writer.h"

enum { MAX_OPTIONS = 16 }; /* each field is compared with each */

/* The names in a head's Connection fields. */
struct options {
    size_t count; /* it may exceed the array */
    struct {
        const char *name;
        size_t length;
    } at[MAX_OPTIONS];
};

static struct options options_of(const struct http_head *head)
{
    struct options options = { 0 };
    for (struct http_field field = { 0 }; http_next_field(head, "Connection", &field);) {
        for (const char *at = field.value; *(at += strspn(at, ", \t")); options.count++) {
            size_t length = strcspn(at, ", \t");
            if (options.count < MAX_OPTIONS) {
                options.at[options.count].name = at;
                options.at[options.count].length = length;
            }
            at += length;
        }
    }
    return options;
}

static bool goes_no_further(const char *name, const struct options *options)
{
    static const char *const names[] = {
        "connection",         "content-length",
        "http2-settings",     "keep-alive",
        "proxy-authenticate", "proxy-authorization",
        "proxy-connection",   "te",
        "transfer-encoding",  "upgrade",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (header_is_spelling_of(name, names[i], false))
            return true;
    for (size_t i = 0; i < options->count && i < MAX_OPTIONS; i++)
        if (strncasecmp(name, options->at[i].name, options->at[i].length) == 0 &&
            !name[options->at[i].length])
            return true;
    return false;
}

static const char *options_fault(const struct http_head *head)
{
    return options_of(head).count > MAX_OPTIONS ? "the Connection header has more than 16 names" : NULL;
}

const char *hop_request_fault(const struct http_head *request)
{
    if (strcasecmp(request->method, "CONNECT") == 0)
        return "CONNECT is not passed on; send the request itself, and not as to a proxy";
    if (request->target[0] != '/' &&
        !(same_string(request->target, "*") && same_string(request->method, "OPTIONS")))
        return "the target must start with a slash; send the request itself, and not as to a proxy";
    const char *fault = http_request_fault(request);
    return fault ? fault : options_fault(request);
}

const char *hop_reply_fault(const struct http_head *reply, const struct http_head *request)
{
    if (reply->status == 101 &&
        !(hop_is_websocket(request) && http_field_lists(reply, "Upgrade", "websocket")))
        return "it switches to a protocol that was not asked for";
    return options_fault(reply);
}

/* RFC 6455 section 4.1. */
bool hop_is_websocket(const struct http_head *request)
{
    return http_field_lists(request, "Upgrade", "websocket") &&
           http_field_lists(request, "Connection", "upgrade") && same_string(request->method, "GET") &&
           !request->is_1_0 && !http_has_body(request);
}

/* The usual body is JSON with no line end, which can hold no head. Left unread, it only spoils the next
 * request line. Some servers read on after that, so it must come with a method whose body they expect. */
bool hop_body_may_hide_request(const struct http_head *request, struct http_bytes following)
{
    if (!http_has_body(request))
        return false;
    const char *method = request->method;
    bool is_expected =
        same_string(method, "POST") || same_string(method, "PUT") || same_string(method, "PATCH");
    if (!is_expected || request->framing != HTTP_BY_LENGTH || request->length > following.length)
        return true;
    const char *body = following.data;
    size_t length = (size_t)request->length;
    return (*body != '{' && *body != '[') || memchr(body, '\n', length) || memchr(body, '\r', length);
}

static void write_upgrade(struct text *out)
{
    http_write_field(out, "Upgrade", "websocket");
    http_write_field(out, "Connection", "Upgrade");
}

void hop_write_request(struct text *out, const struct http_head *request, const struct hop_edits *edits)
{
    http_write_request_line(out, request->method, request->target);
    http_write_field(out, "Host", edits->host);
    struct options options = options_of(request);
    for (struct http_field field = { 0 }; http_next_field(request, NULL, &field);) {
        bool is_void =
            header_is_spelling_of(field.name, "host", false) ||
            header_is_spelling_of(field.name, "trailer", false) ||
            (request->is_1_0 && header_is_spelling_of(field.name, "expect", false)); /* section 10.1.1 */
        if (!is_void && !goes_no_further(field.name, &options) && !edits->drops(&field, edits->arg))
            http_write_field(out, field.name, field.value);
    }
    text_add_bytes(out, edits->added->data, edits->added->length);
    if (request->framing == HTTP_BY_CHUNKS)
        http_write_field(out, "Transfer-Encoding", "chunked");
    else if (http_field_value(request, "Content-Length"))
        http_write_length(out, request->length);
    if (hop_is_websocket(request))
        write_upgrade(out);
    else if (edits->closes || !http_keeps_alive(request))
        http_write_field(out, "Connection", "close");
    http_end_head(out);
}

/* Chunks show where a body is cut short, so they also carry one that the upstream ends by closing. */
enum http_framing hop_reply_framing(const struct http_head *reply, const struct http_head *request)
{
    if (reply->status == 101)
        return HTTP_UNTIL_CLOSE;
    return reply->framing == HTTP_BY_LENGTH ? HTTP_BY_LENGTH
           : request->is_1_0                ? HTTP_UNTIL_CLOSE
                                            : HTTP_BY_CHUNKS;
}

static void write_fields(struct text *out, const struct http_head *head)
{
    struct options options = options_of(head);
    for (struct http_field field = { 0 }; http_next_field(head, NULL, &field);)
        if (!goes_no_further(field.name, &options))
            http_write_field(out, field.name, field.value);
}

void hop_write_reply(struct text *out, const struct http_head *reply, const struct http_head *request,
                     bool keeps_alive)
{
    http_write_status_line(out, reply->status, reply->reason);
    write_fields(out, reply);
    const char *length = http_field_value(reply, "Content-Length"); /* with HEAD or 304, of a body not sent */
    if (hop_reply_framing(reply, request) == HTTP_BY_CHUNKS)
        http_write_field(out, "Transfer-Encoding", "chunked");
    else if (length && reply->status >= 200 && reply->status != 204)
        http_write_field(out, "Content-Length", length);
    if (reply->status == 101)
        write_upgrade(out);
    else if (reply->status >= 200 && (!keeps_alive || request->is_1_0))
        http_write_field(out, "Connection", keeps_alive ? "keep-alive" : "close");
    http_end_head(out);
}

void hop_write_last_chunk(struct text *out, const char *trailers)
{
    text_add(out, "0\r\n");
    write_fields(out, &(struct http_head){ .fields = trailers });
    http_end_head(out);
}
