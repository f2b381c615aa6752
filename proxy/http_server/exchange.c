#include "http_server/exchange.h"

#include "base/clock.h"
#include "base/json_write.h"
#include "http/hop.h"
#include "http/writer.h"

enum { FEW_CONNECTIONS = 64 }; /* so many can each keep a large read for a slow reader */

/* Ending */

/* Tells the owner, and readies the connection for another request. */
static void end_exchange(struct exchange *exchange)
{
    struct progress *now = &exchange->now;
    const struct relay_options *options = &exchange->relay->options;
    if (now->was_admitted)
        LIST_REMOVE(exchange, link);
    exchange->relay->large_heads -= now->large_head;
    if (now->was_judged && options->on_end) {
        struct exchange_result result = { now->status, clock_monotonic_us() - now->began_us, now->failure };
        options->on_end(exchange, &result, options->arg);
    }
    memory_free(now->failure);
    text_free(&now->added_fields);
    *now = (struct progress){ 0 };
    http_reader_reset(&exchange->requests.reader);
    http_reader_reset(&exchange->replies.reader);
}

static void close_upstream(struct exchange *exchange)
{
    upstream_close(&exchange->upstream);
    flow_clear(&exchange->replies);
    text_free(&exchange->requests.out);
    exchange->requests.sink_has_failed = exchange->requests.sink_is_shut = false;
}

/* In the middle of an exchange, neither side may take the end for a proper one. */
void exchange_release(struct connection *connection)
{
    struct exchange *exchange = (struct exchange *)connection;
    if (!exchange->relay)
        return;
    if (exchange->now.was_admitted)
        stream_reset_on_close(&connection->stream);
    if (exchange->upstream.state == UPSTREAM_OPEN)
        (exchange->now.was_admitted ? stream_reset_on_close : stream_end_output)(&exchange->upstream.stream);
    end_exchange(exchange);
    close_upstream(exchange);
    flow_clear(&exchange->requests);
    memory_free(exchange->note);
}

static void cut(struct exchange *exchange)
{
    connection_close(&exchange->connection, STREAM_ENDED);
}

void exchange_count_memory(struct exchange *exchange)
{
    struct connection *connection = &exchange->connection;
    if (connection->state != CONNECTION_ADMITTED)
        connection_set_memory(connection, flow_memory(&exchange->requests) +
                                              2 * evbuffer_get_length(connection->stream.output));
}

static void finish(struct exchange *exchange)
{
    struct connection *connection = &exchange->connection;
    bool keeps_alive = exchange->now.keeps_alive, keeps_upstream = keeps_alive && !exchange->now.is_isolated;
    end_exchange(exchange);
    if (!keeps_upstream) {
        if (exchange->upstream.state == UPSTREAM_OPEN)
            stream_end_output(&exchange->upstream.stream);
        close_upstream(exchange);
    }
    if (!keeps_alive) {
        flow_clear(&exchange->requests);
        connection_linger(connection);
        return;
    }
    /* One request a turn, or a few full pipelines would keep all else waiting. */
    bool has_next = flow_read_ahead(&exchange->requests) > 0 || exchange->requests.source_has_ended;
    connection_enter(connection, has_next ? CONNECTION_READING : CONNECTION_IDLE);
    exchange_count_memory(exchange);
    if (has_next)
        stream_await_turn(&connection->stream);
}

static void send_the_rest(struct exchange *exchange)
{
    if (!flow_send(&exchange->replies))
        exchange_count_memory(exchange);
    else if (exchange->replies.sink_has_failed || exchange->now.ends_by_close)
        cut(exchange);
    else
        finish(exchange);
}

/* It goes out after the log's own write, so that a refusal's line precedes it. */
static void enter_ending(struct exchange *exchange)
{
    exchange->now.phase = ENDING;
    if (!exchange->now.was_admitted)
        connection_enter(&exchange->connection, CONNECTION_REPLYING);
    stream_call_soon(&exchange->connection.stream);
}

void exchange_answer(struct exchange *exchange, int status, const char *error, const char *description)
{
    const struct http_head *request = &exchange->requests.reader.head;
    struct progress *now = &exchange->now;
    OWNED_TEXT body = { 0 };
    text_add(&body, "{");
    json_write_member(&body, "error", error);
    json_write_member(&body, "error_description", description);
    text_add(&body, "}\n");

    OWNED_TEXT message = { 0 };
    http_write_status_line(&message, status, http_reason(status));
    text_add_bytes(&message, now->added_fields.data, now->added_fields.length);
    http_write_field(&message, "Content-Type", "application/json");
    http_write_length(&message, body.length);
    http_write_date(&message, time(NULL));
    if (!now->keeps_alive || request->is_1_0)
        http_write_field(&message, "Connection", now->keeps_alive ? "keep-alive" : "close");
    http_end_head(&message);
    text_add(&message, same_string(request->method, "HEAD") ? "" : body.data);
    evbuffer_add(exchange->connection.stream.output, message.data, message.length);
    now->status = status;
    enter_ending(exchange);
}

/* Gives up an admitted request. The client gets what came of the reply, or else `status` unless that is 0. */
static void give_up(struct exchange *exchange, int status, const char *cause)
{
    flow_send(&exchange->replies);
    exchange->now.keeps_alive = false;
    if (status && !exchange->now.status)
        exchange_answer(exchange, status, status == 400 ? "invalid_request" : "bad_gateway", cause);
    else
        enter_ending(exchange);
    close_upstream(exchange);
}

static void blame_upstream(struct exchange *exchange, int status, const char *what, const char *detail)
{
    /* An upstream that closes because the client did has not failed. Most streams end so. */
    bool client_left = exchange->requests.sink_is_shut && exchange->replies.source_has_ended;
    exchange->now.failure =
        string_format("%s %s%s", destination_host(exchange->relay->destination), what, detail);
    give_up(exchange, status, exchange->now.failure);
    if (client_left)
        string_release(&exchange->now.failure);
}

/* Relaying */

static void pass_request(struct exchange *exchange)
{
    struct flow *requests = &exchange->requests;
    struct progress *now = &exchange->now;
    if (!now->request_is_over) {
        now->awaits_continue = now->awaits_continue && flow_read_ahead(requests) == 0;
        enum flow_result result = flow_pass_body(requests);
        if (result == FLOW_MALFORMED) {
            give_up(exchange, 400, requests->reader.error);
            return;
        }
        now->request_is_over = result != FLOW_WAITS || requests->sink_has_failed;
    }
    /* What follows a request waits to be judged, or for a 101. It is read to see whether the client has left.
     */
    if (now->request_is_over)
        flow_read_ahead(requests);
    if (requests->source_has_ended && !requests->source->was_cut)
        flow_shut_sink(requests);
    flow_send(requests);
}

static void begin_reply(struct exchange *exchange)
{
    const struct relay_options *options = &exchange->relay->options;
    const struct http_head *request = &exchange->requests.reader.head,
                           *reply = &exchange->replies.reader.head;
    struct progress *now = &exchange->now;
    enum http_framing framing = hop_reply_framing(reply, request);
    now->status = reply->status;
    now->ends_by_close = framing == HTTP_UNTIL_CLOSE;
    if (options->isolates_bodies && http_has_body(request) && reply->status >= 300)
        now->is_isolated = true; /* a server may refuse or redirect without reading the body */
    /* An upstream that was told to close may not take the rest of a body, and then that is never read. */
    bool is_sent = now->request_is_over && !exchange->requests.sink_has_failed &&
                   evbuffer_get_length(exchange->upstream.stream.output) == 0;
    bool can_go_on = now->is_isolated ? is_sent : http_keeps_alive(reply);
    /* A client that got no 100 may send its body or not, and nobody could tell which it did. */
    now->keeps_alive = can_go_on && http_keeps_alive(request) && !now->ends_by_close &&
                       !now->awaits_continue && !exchange->connection.server->ends_keep_alive;
    now->awaits_continue = false;
    exchange->replies.form = framing == HTTP_BY_CHUNKS ? FLOW_IN_CHUNKS : FLOW_AS_IT_IS;
    hop_write_reply(&exchange->replies.out, reply, request, now->keeps_alive);
    if (options->on_reply)
        options->on_reply(exchange, reply, options->arg);
    if (reply->status == 101) {
        exchange->requests.form = exchange->replies.form = FLOW_TUNNEL;
        now->request_is_over = false;
        pass_request(exchange);
    }
}

static void read_reply_heads(struct exchange *exchange)
{
    struct flow *replies = &exchange->replies;
    struct progress *now = &exchange->now;
    const struct http_head *request = &exchange->requests.reader.head, *reply = &replies->reader.head;
    while (now->phase == RELAYING && !now->status && flow_send(replies)) {
        flow_read_ahead(replies);
        enum flow_result result = flow_parse_head(replies);
        const char *fault = result == FLOW_DONE ? hop_reply_fault(reply, request) : replies->reader.error;
        if (result == FLOW_WAITS)
            return;
        if (fault) {
            blame_upstream(exchange, 502, "sent a malformed reply: ", fault);
        } else if (result == FLOW_CUT_SHORT) {
            /* A kept connection may have closed as the request came. Clients know what to do on seeing that.
             */
            bool was_idle = !now->cannot_be_stale && http_reader_memory(&replies->reader) == 0;
            blame_upstream(exchange, was_idle ? 0 : 502, "closed the connection without a reply", "");
        } else if (reply->status >= 200 || reply->status == 101) {
            begin_reply(exchange);
        } else {
            if (!request->is_1_0)
                hop_write_reply(&replies->out, reply, request, true);
            now->awaits_continue = now->awaits_continue && reply->status != 100;
            now->cannot_be_stale = true;
            http_reader_reset(&replies->reader);
        }
    }
}

/* Between replies an upstream has nothing to say. */
static bool upstream_is_spent(struct exchange *exchange)
{
    return flow_read_ahead(&exchange->replies) > 0 || exchange->replies.source_has_ended;
}

static void pass_reply(struct exchange *exchange)
{
    struct progress *now = &exchange->now;
    read_reply_heads(exchange);
    if (now->phase != RELAYING || !now->status || now->reply_is_whole)
        return;
    enum flow_result result = flow_pass_body(&exchange->replies);
    now->reply_is_whole = result == FLOW_DONE;
    if (result == FLOW_MALFORMED)
        blame_upstream(exchange, 502, "sent a malformed reply: ", exchange->replies.reader.error);
    else if (result == FLOW_CUT_SHORT)
        blame_upstream(exchange, 502, "closed the connection in the middle of its reply", "");
}

/* A reply may be whole before its request is. */
static bool is_complete(struct exchange *exchange)
{
    struct flow *requests = &exchange->requests;
    struct progress *now = &exchange->now;
    if (!flow_send(&exchange->replies) || !now->reply_is_whole)
        return false;
    bool upstream_has_left = !now->is_isolated && (upstream_is_spent(exchange) || requests->sink_has_failed);
    if (upstream_has_left || requests->source_has_ended)
        now->keeps_alive = false;
    return (now->keeps_alive || flow_shut_sink(&exchange->replies)) && now->request_is_over &&
           flow_send(requests);
}

static void on_upstream_ready(void *arg)
{
    struct connection *connection = arg;
    if (!connection->turn.queue) /* that will do what is due */
        connection->server->options.protocol->advance(connection);
}

static void relay_both_ways(struct exchange *exchange)
{
    struct upstream *upstream = &exchange->upstream;
    if (upstream->state == UPSTREAM_CLOSED) {
        exchange->now.cannot_be_stale = true;
        upstream_open(upstream, exchange->relay->destination, on_upstream_ready, exchange);
    } else if (upstream->state == UPSTREAM_FAILED) {
        exchange->now.failure = string_copy(upstream->failure);
        give_up(exchange, 502, exchange->now.failure);
    } else if (upstream->state == UPSTREAM_OPEN) {
        exchange->requests.is_frugal = exchange->replies.is_frugal =
            exchange->connection.server->open > FEW_CONNECTIONS;
        pass_request(exchange);
        pass_reply(exchange);
        if (exchange->now.phase != RELAYING)
            return;
        bool has_ended = is_complete(exchange);
        if (exchange->replies.sink_has_failed || (!has_ended && exchange->connection.stream.was_cut))
            cut(exchange);
        else if (has_ended)
            finish(exchange);
    }
}

void exchange_advance(struct exchange *exchange)
{
    if (exchange->now.phase == RELAYING)
        relay_both_ways(exchange);
    else if (exchange->now.phase == ENDING)
        send_the_rest(exchange);
}

bool exchange_watch_idle_upstream(struct exchange *exchange)
{
    if (exchange->now.was_admitted || exchange->upstream.state != UPSTREAM_OPEN ||
        !upstream_is_spent(exchange))
        return true;
    bool is_idle = exchange->connection.state == CONNECTION_IDLE;
    if (is_idle)
        finish(exchange);
    else
        close_upstream(exchange); /* it has seen nothing of the request that is under way */
    return !is_idle;
}

/* Stalls */

/* The upstream may take any time, but only until it has replied. */
static bool has_time_limit(const struct exchange *exchange)
{
    const struct progress *now = &exchange->now;
    if (now->reply_is_whole || evbuffer_get_length(exchange->connection.stream.output) > 0)
        return true;
    return exchange->upstream.state == UPSTREAM_OPEN && !now->request_is_over && !now->awaits_continue &&
           exchange->requests.form != FLOW_TUNNEL &&
           evbuffer_get_length(exchange->upstream.stream.output) == 0;
}

bool exchange_is_abandoned(struct exchange *exchange, void *time_ms)
{
    const struct stream *client = &exchange->connection.stream;
    int64_t time = *(const int64_t *)time_ms;
    if (!exchange->stalled_since || !has_time_limit(exchange))
        exchange->stalled_since = time;
    /* If we were stopped or starved, the client was not slow. */
    if (time - exchange->stalled_since < STALL_TIMEOUT_MS || stream_is_ready(client))
        return !client->awaits_input && stream_has_failed(client);
    exchange->connection.server->dropped[DROP_TIMEOUT]++;
    return true;
}
