#include "http_server/request.h"

#include <strings.h>
#include <time.h>

#include "base/json_write.h"
#include "http/reader.h"
#include "http/writer.h"
#include "net/url.h"

enum {
    MAX_BODY = 64 * 1024,
    MAX_FRAMING = 192 * 1024
}; /* the second is for the head and the sizes of chunks */

enum { QUICK_INPUT = 2048 }; /* more may be thousands of lines, and waits its turn for the CPU */

/* A connection, with its current request. */
struct request {
    struct connection connection;
    struct text unparsed; /* input that follows the request, or waits for the CPU */

    struct http_reader reader;
    struct text body;
    size_t large_body_limit; /* or 0 */
    size_t sent;
    bool is_whole;
    bool keeps_alive;
    bool is_head;
    bool is_1_0;
    bool parked;
    struct text reply_fields;
    size_t other_memory; /* that the handler keeps for it, or that its reply takes */
};

static void count_memory(struct request *request)
{
    request->connection.has_large_body = request->large_body_limit && request->body.length > MAX_BODY;
    connection_set_memory(&request->connection, request->unparsed.capacity +
                                                    http_reader_memory(&request->reader) +
                                                    request->body.capacity + request->other_memory);
}

static void forget_input(struct request *request)
{
    http_reader_reset(&request->reader);
    text_free(&request->body);
    request->large_body_limit = 0;
}

/* Replying */

/* May free the request. */
static void send_reply(struct request *request)
{
    struct connection *connection = &request->connection;
    enum stream_result result = stream_flush(&connection->stream);
    if (result == STREAM_WAITS) {
        count_memory(request);
    } else if (result != STREAM_DONE) {
        connection_close(connection, result);
    } else if (!request->keeps_alive) {
        text_free(&request->unparsed);
        connection_linger(connection);
    } else {
        request->sent = request->other_memory = 0;
        request->is_head = false;
        count_memory(request);
        /* One request a turn, or a few full pipelines would keep all else waiting. */
        bool has_next = request->unparsed.length > 0;
        connection_enter(connection, has_next ? CONNECTION_READING : CONNECTION_IDLE);
        (has_next ? stream_await_turn : stream_await_input)(&connection->stream);
    }
}

void request_add_reply_header(struct request *request, const char *name, const char *value)
{
    http_write_field(&request->reply_fields, name, value);
}

/* The body is `shared`, or else `body`. */
static void reply(struct request *request, int status, const char *content_type, const char *body,
                  struct evbuffer *shared)
{
    struct connection *connection = &request->connection;
    connection->server->parked -= request->parked;
    request->keeps_alive = request->is_whole && request->keeps_alive && !connection->server->ends_keep_alive;
    request->parked = request->is_whole = false;

    OWNED_TEXT message = { 0 };
    http_write_status_line(&message, status, http_reason(status));
    text_add_bytes(&message, request->reply_fields.data, request->reply_fields.length);
    if (content_type)
        http_write_field(&message, "Content-Type", content_type);
    if (status != 304) /* RFC 9110 section 8.6 */
        http_write_length(&message, shared ? evbuffer_get_length(shared) : strlen(body));
    http_write_date(&message, time(NULL)); /* a sidecar judges a token's life by it */
    if (!request->keeps_alive || request->is_1_0)
        http_write_field(&message, "Connection", request->keeps_alive ? "keep-alive" : "close");
    http_end_head(&message);
    text_add(&message, request->is_head ? "" : body);
    evbuffer_add(connection->stream.output, message.data, message.length);
    if (shared && !request->is_head)
        evbuffer_add_buffer_reference(connection->stream.output, shared);

    text_free(&request->reply_fields);
    forget_input(request);
    request->other_memory = 2 * message.length; /* libevent rounds a buffer up to a power of two */
    connection_enter(connection, CONNECTION_REPLYING);
    stream_call_soon(&connection->stream); /* after the log's own write, so a refusal's line precedes it */
}

void request_reply(struct request *request, int status, const char *content_type, const char *body)
{
    reply(request, status, content_type, body, NULL);
}

void request_reply_shared(struct request *request, int status, const char *content_type,
                          struct evbuffer *body)
{
    reply(request, status, content_type, "", body);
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

/* Reading */

struct rejection {
    int status; /* 0 for none */
    const char *cause;
};

static size_t body_limit(const struct request *request)
{
    return request->large_body_limit ? request->large_body_limit : MAX_BODY;
}

static struct rejection too_large(const struct request *request)
{
    return (struct rejection){ 413, request->large_body_limit ? "the body is larger than this route takes"
                                                              : "the body is larger than 64 KiB" };
}

static struct rejection begin_request(struct request *request, bool body_has_begun)
{
    const struct http_head *head = &request->reader.head;
    request->is_head = same_string(head->method, "HEAD");
    request->is_1_0 = head->is_1_0;
    request->keeps_alive = http_keeps_alive(head) && !same_string(head->method, "CONNECT");
    const char *fault = http_request_fault(head);
    if (fault)
        return (struct rejection){ 400, fault };
    const struct request_handler *handler = request->connection.server->options.arg;
    request->large_body_limit = handler->large_body_limit(request, request->connection.server, handler->arg);
    if (head->length > body_limit(request))
        return too_large(request);
    const char *expectation =
        head->is_1_0 ? NULL : http_field_value(head, "Expect"); /* RFC 9110 section 10.1.1 */
    if (expectation && http_has_body(head) && strcasecmp(expectation, "100-continue") != 0)
        return (struct rejection){ 417, "the only Expect that we meet is 100-continue" };
    if (expectation && http_has_body(head) && !body_has_begun)
        evbuffer_add_printf(request->connection.stream.output, "HTTP/1.1 100 Continue\r\n\r\n");
    return (struct rejection){ 0 };
}

/* Some clients follow a body with one, which starts no request (RFC 9112 section 2.2). */
static bool is_blank_line(struct http_bytes input)
{
    return input.length == 2 && memcmp(input.data, "\r\n", 2) == 0;
}

static struct rejection take_input(struct request *request, struct http_bytes input)
{
    struct http_reader *reader = &request->reader;
    struct rejection rejection = { 0 };
    while (!rejection.status) {
        size_t before = input.length;
        enum http_event event = http_read(reader, &input);
        if ((request->sent += before - input.length) > body_limit(request) + MAX_FRAMING)
            return too_large(request);
        switch (event) {
        case HTTP_NEEDS_INPUT:
            return rejection;
        case HTTP_HEAD:
            rejection = begin_request(request, input.length > 0);
            break;
        case HTTP_BODY:
            if (request->body.length + reader->body.length > body_limit(request))
                return too_large(request);
            text_add_bytes(&request->body, reader->body.data, reader->body.length);
            break;
        case HTTP_END:
            if (input.length > 0 && !is_blank_line(input))
                text_add_bytes(&request->unparsed, input.data, input.length);
            request->is_whole = true;
            return rejection;
        case HTTP_ERROR:
            return (struct rejection){ 400, reader->error };
        }
    }
    return rejection;
}

/* Returns the stream's result. After STREAM_DONE the request may be whole, or rejected. */
static enum stream_result read_input(struct request *request, struct rejection *rejection)
{
    struct connection *connection = &request->connection;
    char buffer[STREAM_READ_SIZE];
    OWNED_TEXT earlier = request->unparsed;
    request->unparsed = (struct text){ 0 };
    size_t length = 0;
    enum stream_result result =
        earlier.length > 0 ? STREAM_DONE : stream_read(&connection->stream, buffer, sizeof buffer, &length);
    if (result == STREAM_DONE) {
        struct http_bytes input = length > 0 ? (struct http_bytes){ buffer, length }
                                             : (struct http_bytes){ earlier.data, earlier.length };
        if (connection->state != CONNECTION_READING && !is_blank_line(input))
            connection_enter(connection, CONNECTION_READING);
        if (length > QUICK_INPUT && connection_defer(connection))
            text_add_bytes(&request->unparsed, buffer, length);
        else
            *rejection = take_input(request, input);
    }
    explicit_bzero(buffer, length);
    return result;
}

static void read_request(struct request *request)
{
    struct connection *connection = &request->connection;
    struct rejection rejection = { 0 };
    enum stream_result result = read_input(request, &rejection);
    if (result == STREAM_DONE || result == STREAM_WAITS)
        result = stream_flush(&connection->stream); /* a "100 Continue" */
    if (request->is_whole && !connection_is_still_trusted(connection))
        result = STREAM_BAD_TLS;

    if (result != STREAM_DONE && result != STREAM_WAITS) {
        connection_close(connection, result);
    } else if (rejection.status) {
        request_reply_error(request, rejection.status, "invalid_request", rejection.cause);
    } else if (!request->is_whole) {
        count_memory(request);
        stream_await_input(&connection->stream);
    } else {
        connection_enter(connection, CONNECTION_HELD);
        count_memory(request);
        const struct request_handler *handler = connection->server->options.arg;
        handler->handle(request, connection->server, handler->arg);
    }
}

static void advance(struct connection *connection)
{
    if (connection->state == CONNECTION_HELD) /* a late "100 Continue"; if that fails, so will the reply */
        (void)stream_flush(&connection->stream);
    else if (connection->state == CONNECTION_REPLYING)
        send_reply((struct request *)connection);
    else
        read_request((struct request *)connection);
}

static void release(struct connection *connection)
{
    struct request *request = (struct request *)connection;
    forget_input(request);
    text_free(&request->unparsed);
}

const struct protocol request_protocol = { .size = sizeof(struct request),
                                           .advance = advance,
                                           .release = release };

/* For its handler */

bool request_is_get(const struct request *request)
{
    return request->is_head || same_string(request->reader.head.method, "GET");
}

bool request_is_post(const struct request *request)
{
    return same_string(request->reader.head.method, "POST");
}

bool request_path_is(const struct request *request, const char *start, const char *rest)
{
    const char *end = url_path_skip(request_path_after(request, start), rest);
    return end && (!*end || *end == '?');
}

const char *request_path_after(const struct request *request, const char *start)
{
    return url_path_skip(request->reader.head.target, start);
}

const char *request_query(const struct request *request)
{
    const char *mark = strchr(request->reader.head.target, '?');
    return mark ? mark + 1 : "";
}

const char *request_header(const struct request *request, const char *name)
{
    return http_field_value(&request->reader.head, name);
}

void request_body(const struct request *request, struct text *out)
{
    if (request->body.length > 0)
        text_add_bytes(out, request->body.data, request->body.length);
}

const struct text *request_body_in_place(const struct request *request)
{
    return &request->body;
}

const char *request_peer(const struct request *request)
{
    return request->connection.peer;
}

void request_client_identity(const struct request *request, struct client_identity *out)
{
    if (request->connection.stream.tls)
        tls_client_identity(request->connection.stream.tls, out);
}

bool request_may_wait(const struct request *request)
{
    return connection_may_wait(&request->connection);
}

/* All but one in `reserved` of the listener's connections may be parked. */
static bool park(struct request *request, unsigned reserved)
{
    struct server *server = request->connection.server;
    unsigned most = server->options.max_connections - server->options.max_connections / reserved;
    if (server->parked - request->parked >= most || !request_may_wait(request))
        return false;
    server->parked += !request->parked;
    request->parked = true;
    return true;
}

bool request_park_unauthenticated(struct request *request)
{
    return park(request, 2);
}

bool request_park_with_grant(struct request *request)
{
    return park(request, 4);
}

void request_replace_input(struct request *request, size_t cost)
{
    forget_input(request);
    request->other_memory = cost;
    count_memory(request);
}
