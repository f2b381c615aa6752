#include "http_server/relay.h"

#include "base/clock.h"
#include "http/hop.h"
#include "http/writer.h"
#include "http_server/exchange.h"

enum { QUICK_INPUT = 2048 }; /* more may be thousands of lines, and waits its turn for the CPU */

/* An admitted request keeps its head, and is never evicted. So the large ones share a budget. */
enum { ORDINARY_HEAD_MEMORY = 8 * 1024, MAX_LARGE_HEADS = 8 * 1024 * 1024 };

static size_t large_head_memory(const struct exchange *exchange)
{
    size_t memory = http_reader_memory(&exchange->requests.reader);
    return memory > ORDINARY_HEAD_MEMORY ? memory : 0;
}

static bool has_room(const struct exchange *exchange)
{
    return exchange->relay->large_heads < MAX_LARGE_HEADS || large_head_memory(exchange) == 0;
}

static void refuse_for_memory(struct exchange *exchange)
{
    exchange->connection.server->dropped[DROP_MEMORY_LIMIT]++;
    exchange_add_field(exchange, "Retry-After", "1");
    exchange_answer(exchange, 503, "temporarily_unavailable",
                    "too many requests with large headers are open; send smaller headers, or try again");
}

static void judge(struct exchange *exchange)
{
    const struct relay_options *options = &exchange->relay->options;
    exchange->now =
        (struct progress){ .phase = AWAITING_VERDICT, .was_judged = true, .began_us = clock_monotonic_us() };
    memset(exchange->note, 0, options->note_size);
    exchange->is_being_judged = true;
    options->judge(exchange, options->arg);
    exchange->is_being_judged = false;
}

static void read_request_head(struct exchange *exchange)
{
    struct connection *connection = &exchange->connection;
    struct flow *requests = &exchange->requests;
    bool has_waited = requests->input.length > 0;
    size_t length = flow_read_ahead(requests);
    if (length > 0 && connection->state != CONNECTION_READING)
        connection_enter(connection, CONNECTION_READING);
    bool defers = !has_waited && length > QUICK_INPUT && connection_defer(connection);
    enum flow_result result = defers ? FLOW_WAITS : flow_parse_head(requests);
    if (result == FLOW_CUT_SHORT || (result == FLOW_DONE && !connection_is_still_trusted(connection))) {
        connection_close(connection, result == FLOW_DONE ? STREAM_BAD_TLS : STREAM_ENDED);
        return;
    }
    const char *fault =
        result == FLOW_DONE ? hop_request_fault(&requests->reader.head) : requests->reader.error;
    if (fault)
        exchange_answer(exchange, 400, "invalid_request", fault);
    else if (result == FLOW_DONE && !has_room(exchange))
        refuse_for_memory(exchange);
    else if (result == FLOW_DONE)
        judge(exchange);
    else if (!defers)
        stream_await_input(&connection->stream);
    exchange_count_memory(exchange);
    if (exchange->now.phase == RELAYING)
        exchange_advance(exchange);
}

static void set_up(struct exchange *exchange)
{
    struct stream *client = &exchange->connection.stream, *upstream = &exchange->upstream.stream;
    exchange->relay = exchange->connection.server->options.arg;
    exchange->requests = (struct flow){ .source = client, .sink = upstream };
    exchange->replies = (struct flow){ .source = upstream, .sink = client };
    exchange->note = memory_new(exchange->relay->options.note_size, 1);
}

static void advance(struct connection *connection)
{
    struct exchange *exchange = (struct exchange *)connection;
    if (!exchange->relay)
        set_up(exchange);
    exchange->stalled_since = 0;
    if (!exchange_watch_idle_upstream(exchange))
        return;
    if (exchange->now.phase == AWAITING_HEAD)
        read_request_head(exchange);
    else
        exchange_advance(exchange);
}

const struct protocol relay_protocol = {
    .size = sizeof(struct exchange), .advance = advance, .release = exchange_release, .carries_streams = true
};

static void sweep(void *relay)
{
    relay_cut(relay, exchange_is_abandoned, &(int64_t){ clock_monotonic_ms() });
}

struct relay *relay_new(struct loop *loop, const struct relay_options *options)
{
    struct relay *relay = memory_new(1, sizeof *relay);
    relay->options = *options;
    relay->destination = destination_new(loop, options->upstream, options->guard_name, options->authorities);
    periodic_start(&loop->ticker, &relay->sweep, TICKS_A_SECOND, sweep, relay);
    return relay;
}

void relay_cut(struct relay *relay, bool (*cuts)(struct exchange *exchange, void *arg), void *arg)
{
    for (struct exchange *each = LIST_FIRST(&relay->admitted), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (cuts(each, arg))
            connection_close(&each->connection, STREAM_ENDED);
    }
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    periodic_stop(&relay->sweep);
    destination_free(relay->destination);
    memory_free(relay);
}

/* One exchange, for the owner */

const struct http_head *exchange_request(const struct exchange *exchange)
{
    return &exchange->requests.reader.head;
}

const char *exchange_peer(const struct exchange *exchange)
{
    return exchange->connection.peer;
}

void *exchange_note(struct exchange *exchange)
{
    return exchange->note;
}

void exchange_add_field(struct exchange *exchange, const char *name, const char *value)
{
    http_write_field(&exchange->now.added_fields, name, value);
}

static bool owner_drops(const struct http_field *field, void *arg)
{
    struct exchange *exchange = arg;
    const struct relay_options *options = &exchange->relay->options;
    return options->drops && options->drops(exchange, field, options->arg);
}

void exchange_admit(struct exchange *exchange)
{
    struct relay *relay = exchange->relay;
    struct progress *now = &exchange->now;
    const struct http_head *request = exchange_request(exchange);
    const char *host = relay->options.host ? relay->options.host : http_field_value(request, "Host");
    now->is_isolated = relay->options.isolates_bodies &&
                       hop_body_may_hide_request(request, flow_waiting_input(&exchange->requests));
    struct hop_edits edits = { host ? host : destination_host(relay->destination), &now->added_fields,
                               owner_drops, exchange, now->is_isolated };
    hop_write_request(&exchange->requests.out, request, &edits);
    text_free(&now->added_fields);
    exchange->requests.form = request->framing == HTTP_BY_CHUNKS ? FLOW_IN_CHUNKS : FLOW_AS_IT_IS;
    exchange->replies.reader.kind = same_string(request->method, "HEAD") ? HTTP_REPLY_TO_HEAD : HTTP_REPLY;
    now->awaits_continue =
        http_has_body(request) && !request->is_1_0 && http_field_lists(request, "Expect", "100-continue");
    now->phase = RELAYING;
    now->was_admitted = true;
    now->large_head = large_head_memory(exchange);
    relay->large_heads += now->large_head;
    LIST_INSERT_HEAD(&relay->admitted, exchange, link);
    connection_enter(&exchange->connection, CONNECTION_ADMITTED);
    if (!exchange->is_being_judged)
        stream_call_soon(&exchange->connection.stream);
}

void exchange_refuse(struct exchange *exchange, int status, const char *error, const char *description)
{
    const struct http_head *request = exchange_request(exchange);
    exchange->now.keeps_alive =
        http_keeps_alive(request) && !http_has_body(request) && !exchange->connection.server->ends_keep_alive;
    exchange_answer(exchange, status, error, description);
}
