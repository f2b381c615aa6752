/* A real relay on loopback, with the input as both its client and its application. The input is a series of
 * steps, each starting with "@" and a letter:
 *
 *   @c BYTES, @a BYTES  the client or the application sends them      @C, @A  it half-closes
 *   @v  a verdict that was put off is given     @x  all exchanges are cut     @r  the application resets
 *
 * A target that starts with /no is refused, and one with "late" in it waits for @v. */
#include <signal.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "fuzz.h"
#include "http/hop.h"
#include "http/reader.h"
#include "http_server/relay.h"

enum { QUIET_TURNS = 6, MAX_STEPS = 64 };

static struct loop loop;
static struct connections connections;
static struct server *server;
static struct relay *relay;
static int listener; /* the application's */

/* Of one input. */
static struct run {
    int client, application;
    struct exchange *waiting;
    int unended;
    bool has_switched;    /* the relay has passed a 101 */
    struct text admitted; /* a line for each request */
    struct text arrived;  /* the same, as the application reads them */
    struct text replies;
    struct text sent;          /* by the client */
    size_t judged;             /* how many of its requests */
    size_t place;              /* among those, of the one that the application is reading */
    struct text body;          /* what it has read of that one's body */
    bool was_closed;           /* the application was told to close its connection */
    struct http_reader reader; /* the application's */
    bool in_tunnel;
} run;

static void describe(struct text *out, const struct http_head *head)
{
    text_add_format(out, "%s %s %d %llu\n", head->method, head->target, head->framing,
                    (unsigned long long)head->length);
}

static void give_verdict(struct exchange *exchange)
{
    const struct http_head *head = exchange_request(exchange);
    run.waiting = NULL;
    if (starts_with(head->target, "/no")) {
        exchange_refuse(exchange, 403, "forbidden", "no");
        return;
    }
    describe(&run.admitted, head);
    OWNED_STRING place = string_format("%zu", run.judged - 1);
    exchange_add_field(exchange, "X-Judged", place);
    exchange_admit(exchange);
}

static void judge(struct exchange *exchange, void *arg)
{
    (void)arg;
    REQUIRE(run.unended++ == 0 && !run.has_switched);
    run.judged++;
    if (strstr(exchange_request(exchange)->target, "late"))
        run.waiting = exchange;
    else
        give_verdict(exchange);
}

static bool drops(struct exchange *exchange, const struct http_field *field, void *arg)
{
    (void)exchange, (void)arg;
    return strcasecmp(field->name, "X-Judged") == 0;
}

static void on_reply(struct exchange *exchange, const struct http_head *reply, void *arg)
{
    (void)arg;
    run.has_switched = reply->status == 101;
    REQUIRE(!run.has_switched || hop_is_websocket(exchange_request(exchange)));
}

static void on_end(struct exchange *exchange, const struct exchange_result *result, void *arg)
{
    (void)exchange, (void)result, (void)arg;
    REQUIRE(run.unended-- == 1);
    run.waiting = NULL;
}

static bool always(struct exchange *exchange, void *arg)
{
    (void)exchange, (void)arg;
    return true;
}

static void set_up(void)
{
    static struct url url;
    struct error error;
    struct address address;
    signal(SIGPIPE, SIG_IGN);
    loop_init(&loop);
    connections_init(&connections, &loop);
    REQUIRE(address_parse("127.0.0.1:0", &address, &error));
    struct server_options options = {
        .name = "relay", .address = address, .max_connections = 8, .protocol = &relay_protocol
    };
    REQUIRE((listener = address_listen(&address, &error)) >= 0);
    OWNED_STRING text = string_join("http://", address_format(&address).text);
    REQUIRE(url_parse(text, &url, &error));
    options.arg = relay = relay_new(&loop, &(struct relay_options){ .upstream = &url,
                                                                    .isolates_bodies = true,
                                                                    .judge = judge,
                                                                    .drops = drops,
                                                                    .on_reply = on_reply,
                                                                    .on_end = on_end });
    REQUIRE((server = server_new(&connections, &options, &error)));
}

/* With a reset, so that no port is left waiting. */
static void hang_up(int *fd)
{
    if (*fd < 0)
        return;
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &(struct linger){ .l_onoff = 1 }, sizeof(struct linger));
    close(*fd);
    *fd = -1;
}

/* The application has all that the client sent as this request's body, or so far the start of that. */
static void check_body(bool is_whole)
{
    struct http_reader reader = { 0 };
    struct http_bytes input = { text_string(&run.sent), run.sent.length };
    OWNED_TEXT sent = { 0 };
    size_t place = 0;
    while (place <= run.place) {
        enum http_event event = http_read(&reader, &input);
        if (event == HTTP_NEEDS_INPUT || event == HTTP_ERROR)
            break;
        if (event == HTTP_BODY && place == run.place)
            text_add_bytes(&sent, reader.body.data, reader.body.length);
        if (event == HTTP_END) {
            http_reader_reset(&reader);
            place++;
        }
    }
    http_reader_reset(&reader);
    REQUIRE(is_whole ? place > run.place && run.body.length == sent.length : run.body.length <= sent.length);
    REQUIRE(memcmp(text_string(&run.body), text_string(&sent), run.body.length) == 0);
    REQUIRE(run.was_closed || !memchr(text_string(&run.body), '\n', run.body.length));
}

static void check_arrival(struct http_bytes input)
{
    const struct http_head *head = &run.reader.head;
    while (!run.in_tunnel) {
        enum http_event event = http_read(&run.reader, &input);
        REQUIRE(event != HTTP_ERROR);
        if (event == HTTP_BODY)
            text_add_bytes(&run.body, run.reader.body.data, run.reader.body.length);
        if (event == HTTP_END || (event == HTTP_NEEDS_INPUT && run.body.length > 0))
            check_body(event == HTTP_END);
        if (event == HTTP_NEEDS_INPUT)
            return;
        if (event == HTTP_END)
            http_reader_reset(&run.reader);
        if (event != HTTP_HEAD)
            continue;
        describe(&run.arrived, head);
        REQUIRE(starts_with(text_string(&run.admitted), run.arrived.data));
        REQUIRE(http_field_count(head, "X-Judged") == 1 && http_field_count(head, "Host") == 1);
        run.place = strtoul(http_field_value(head, "X-Judged"), NULL, 10);
        text_truncate(&run.body, 0);
        REQUIRE(!run.was_closed);
        run.was_closed = !http_keeps_alive(head);
        const char *upgrade = http_field_value(head, "Upgrade");
        REQUIRE(!upgrade || same_string(upgrade, "websocket"));
        run.in_tunnel = run.has_switched && run.arrived.length == run.admitted.length;
    }
}

static bool take_arrivals(void)
{
    static char buffer[64 * 1024];
    ssize_t count = recv(run.client, buffer, sizeof buffer, MSG_DONTWAIT);
    bool has_moved = count > 0;
    if (has_moved)
        text_add_bytes(&run.replies, buffer, (size_t)count);
    run.in_tunnel |= run.has_switched && run.arrived.length == run.admitted.length;
    count = recv(run.application, buffer, sizeof buffer, MSG_DONTWAIT);
    if (count > 0) {
        check_arrival((struct http_bytes){ buffer, (size_t)count });
        return true;
    }
    int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    if (accepted < 0)
        return has_moved;
    hang_up(&run.application);
    run.application = accepted;
    run.was_closed = false;
    http_reader_reset(&run.reader);
    /* What was admitted for a connection that the application had left never arrives. */
    const char *last = memrchr(text_string(&run.admitted), '\n', run.admitted.length - 1);
    text_truncate(&run.arrived, 0);
    text_add_bytes(&run.arrived, run.admitted.data, last ? (size_t)(last + 1 - run.admitted.data) : 0);
    return true;
}

static void settle(void)
{
    for (int quiet = 0; quiet < QUIET_TURNS; quiet = take_arrivals() ? 0 : quiet + 1)
        event_base_loop(loop.base, EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

static void send_as_client(struct http_bytes bytes)
{
    ssize_t count = send(run.client, bytes.data, bytes.length, MSG_DONTWAIT);
    if (count > 0)
        text_add_bytes(&run.sent, bytes.data, (size_t)count);
}

static void take_step(char letter, struct http_bytes bytes)
{
    if (letter == 'c')
        send_as_client(bytes);
    else if (letter == 'a')
        send(run.application, bytes.data, bytes.length, MSG_DONTWAIT);
    else if (letter == 'C' || letter == 'A')
        shutdown(letter == 'C' ? run.client : run.application, SHUT_WR);
    else if (letter == 'v' && run.waiting)
        give_verdict(run.waiting);
    else if (letter == 'x')
        relay_cut(relay, always, NULL);
    else if (letter == 'r')
        hang_up(&run.application);
    settle();
}

/* Whatever the application sent, the client's first reply is well formed as far as its head. */
static void check_first_reply(void)
{
    struct http_reader reader = { .kind = HTTP_REPLY_TO_HEAD };
    struct http_bytes input = { text_string(&run.replies), run.replies.length };
    REQUIRE(http_read(&reader, &input) != HTTP_ERROR);
    http_reader_reset(&reader);
}

void fuzz(const struct text *input)
{
    if (!server)
        set_up();
    run = (struct run){ .client = address_connect(&server->options.address), .application = -1 };
    REQUIRE(run.client >= 0);
    settle();
    const char *end = input->data + input->length;
    const char *at = memchr(input->data, '@', input->length);
    for (int step = 0; at && end - at >= 2 && step < MAX_STEPS; step++) {
        const char *next = memchr(at + 2, '@', (size_t)(end - at - 2));
        take_step(at[1], (struct http_bytes){ at + 2, (size_t)((next ? next : end) - at - 2) });
        at = next;
    }
    check_first_reply();

    /* Once both peers are gone, so is the connection. */
    hang_up(&run.client);
    for (int i = 0; i < 1000 && server->open > 0; i++) {
        take_step('v', (struct http_bytes){ 0 });
        take_step('r', (struct http_bytes){ 0 });
    }
    REQUIRE(server->open == 0 && run.unended == 0 && connections.memory == 0);
    settle();
    hang_up(&run.application);
    http_reader_reset(&run.reader);
    text_free(&run.admitted);
    text_free(&run.arrived);
    text_free(&run.replies);
    text_free(&run.sent);
    text_free(&run.body);
}
