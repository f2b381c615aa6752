#include "http_server/server.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <openssl/ssl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    REQUEST_TIMEOUT_MS = 10000, /* to send a request, and again to read its reply */
    IDLE_TIMEOUT_MS = 120000,   /* longer than gateways keep a pooled connection */
    GRACE_MS = 1000,
    LINGER_MS = 1000,
    DRAIN_IDLE_MS = 100,   /* for a request that is already on the wire */
    DRAIN_QUIET_MS = 2000, /* a busy client is told by its next reply, which cannot cross a request */
    WARNING_INTERVAL_MS = 60000,
    ACCEPTS_PER_TURN = 128,
    STRANGERS_SHARE = 8, /* one in so many connections */
    MAX_DISCARDED = 256 * 1024,
    MAX_MEMORY = 16 * 1024 * 1024,
    MAX_HELD_MEMORY = 12 * 1024 * 1024, /* what is held cannot be evicted, and must leave room for probes */
    MAX_LARGE_BODY_MEMORY = 6 * 1024 * 1024, /* their share, so that they crowd out no other request */
    SMALL_MEMORY = 8 * 1024,                 /* such connections are the last to go for memory */
    KERNEL_SEND_BYTES = 32 * 1024, /* else the kernel keeps megabytes for a peer that does not read */
};

/* Time and memory */

static int64_t time_allowed_ms(const struct connection *connection)
{
    bool has_request = connection->state == CONNECTION_READING || connection->state == CONNECTION_REPLYING;
    if (!has_request && !connection->server->listener)
        return DRAIN_IDLE_MS;
    if (connection->state == CONNECTION_IDLE && connection->server->ends_keep_alive)
        return DRAIN_QUIET_MS;
    return connection->state == CONNECTION_IDLE                    ? IDLE_TIMEOUT_MS
           : connection->state == CONNECTION_CLOSING               ? LINGER_MS
           : connection->server->options.protocol->carries_streams ? STALL_TIMEOUT_MS
                                                                   : REQUEST_TIMEOUT_MS;
}

static void leave_state(struct connection *connection)
{
    struct connections *connections = connection->server->connections;
    if (connection->state == CONNECTION_HELD)
        connections->held_memory -= connection->memory;
    else if (connection->state == CONNECTION_ADMITTED)
        TAILQ_REMOVE(&connections->admitted, connection, link);
    else
        TAILQ_REMOVE(&connections->evictable, connection, link);
}

void connection_enter(struct connection *connection, enum connection_state state)
{
    struct connections *connections = connection->server->connections;
    /* A first request is timed from the connect, and later ones from their first byte. */
    bool keeps_deadline = connection->state == CONNECTION_OPENING && connection->server->listener;
    leave_state(connection);
    connection->state = state;
    if (state == CONNECTION_HELD) {
        connections->held_memory += connection->memory;
        return;
    }
    if (state == CONNECTION_ADMITTED) {
        connections->memory -= connection->memory;
        connection->memory = 0;
        connection->was_admitted = true;
        TAILQ_INSERT_TAIL(&connections->admitted, connection, link);
        return;
    }
    if (state == CONNECTION_CLOSING)
        TAILQ_INSERT_HEAD(&connections->evictable, connection, link);
    else
        TAILQ_INSERT_TAIL(&connections->evictable, connection, link);
    if (keeps_deadline)
        return;
    connection->deadline = clock_monotonic_ms() + time_allowed_ms(connection);
    connection->had_grace = false;
}

/* One over the limit is let in while all others are held, and shuts the listener. */
static void update_listener(const struct server *server)
{
    if (server->listener && server->open <= server->options.max_connections)
        event_add(server->listener, NULL);
    else if (server->listener)
        event_del(server->listener);
}

void connection_close(struct connection *connection, enum stream_result result)
{
    struct server *server = connection->server;
    server->dropped[DROP_TLS] += result == STREAM_BAD_TLS;
    server->options.protocol->release(connection);
    leave_state(connection);
    server->connections->memory -= connection->memory;
    job_cancel(&connection->turn);
    stream_close(&connection->stream);
    memory_free(connection);
    server->open--;
    update_listener(server);
}

static void drop(struct connection *connection, enum drop_reason reason)
{
    connection->server->dropped[reason] += connection->state != CONNECTION_CLOSING;
    connection_close(connection, STREAM_ENDED);
}

/* The oldest and not the largest, or many small ones could keep every handshake out. */
static void drop_for_memory(const struct connection *spared, size_t more_than)
{
    struct connections *connections = spared->server->connections;
    for (struct connection *each = TAILQ_FIRST(&connections->evictable), *next;
         each && connections->memory > MAX_MEMORY; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each != spared && each->memory > more_than)
            drop(each, DROP_MEMORY_LIMIT);
    }
}

/* The oldest go first here too, so those who send slowly cannot keep out one who sends at once. */
static void drop_large_bodies(const struct connection *spared)
{
    struct connections *connections = spared->server->connections;
    size_t total = spared->memory;
    struct connection *each, *next;
    TAILQ_FOREACH(each, &connections->evictable, link)
        total += each != spared && each->has_large_body ? each->memory : 0;
    for (each = TAILQ_FIRST(&connections->evictable); each && total > MAX_LARGE_BODY_MEMORY; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each == spared || !each->has_large_body)
            continue;
        total -= each->memory;
        drop(each, DROP_MEMORY_LIMIT);
    }
}

void connection_set_memory(struct connection *connection, size_t bytes)
{
    struct connections *connections = connection->server->connections;
    bytes += stream_memory(&connection->stream);
    connections->memory = connections->memory - connection->memory + bytes;
    if (connection->state == CONNECTION_HELD)
        connections->held_memory = connections->held_memory - connection->memory + bytes;
    connection->memory = bytes;
    if (connection->has_large_body)
        drop_large_bodies(connection);
    drop_for_memory(connection, SMALL_MEMORY);
    drop_for_memory(connection, 0);
}

bool connection_may_wait(const struct connection *connection)
{
    return connection->server->connections->held_memory <= MAX_HELD_MEMORY;
}

/* Strangers go first, so that a flood of them costs known callers few of their kept connections. But every
 * caller starts as one, so they have a share in which they do not evict each other before they are heard. */
static struct connection *next_to_evict(const struct server *server, const struct connection *spared)
{
    struct connection *each, *stranger = NULL, *known = NULL, *idle = NULL;
    unsigned strangers = 0;
    unsigned share =
        server->options.protocol->carries_streams ? server->options.max_connections / STRANGERS_SHARE : 0;
    TAILQ_FOREACH(each, &server->connections->evictable, link) {
        if (each->server != server || each == spared)
            continue;
        if (each->state == CONNECTION_CLOSING)
            return each;
        if (each->was_admitted) {
            known = known ? known : each;
            idle = idle || each->state != CONNECTION_IDLE ? idle : each;
        } else {
            stranger = stranger ? stranger : each;
            if (++strangers >= share)
                return stranger;
        }
    }
    return idle ? idle : stranger ? stranger : known;
}

/* Relayed requests may last for ever, and nothing else would show why callers wait. */
static void warn_of_waiting_callers(struct server *server)
{
    int64_t now = clock_monotonic_ms();
    if (!server->options.protocol->carries_streams || now < server->next_warning)
        return;
    server->next_warning = now + WARNING_INTERVAL_MS;
    LOG(LOG_LEVEL_WARN, "new connections wait; see whether the upstream hangs, or raise MAX_CONNECTIONS",
        LOG_STRING("listener", server->options.name), LOG_NUMBER("connections", server->open));
}

static void drop_for_connection_limit(struct server *server, const struct connection *spared)
{
    bool is_over = server->open > server->options.max_connections;
    struct connection *evicted = is_over ? next_to_evict(server, spared) : NULL;
    if (evicted)
        drop(evicted, DROP_CONNECTION_LIMIT);
    else if (is_over)
        warn_of_waiting_callers(server);
    update_listener(server);
}

/* If we were stopped or starved, a client was not slow: what has arrived is read first, once. */
void connections_drop_expired(struct connections *connections)
{
    int64_t now = clock_monotonic_ms();
    for (struct connection *each = TAILQ_FIRST(&connections->evictable), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->deadline > now)
            continue;
        if (each->had_grace || !stream_is_ready(&each->stream)) {
            drop(each, DROP_TIMEOUT);
        } else {
            each->had_grace = true;
            each->deadline = now + GRACE_MS;
        }
    }
}

static void sweep(void *arg)
{
    struct connections *connections = arg;
    connections_drop_expired(connections);
    struct server *server;
    LIST_FOREACH(server, &connections->servers, link)
        drop_for_connection_limit(server, NULL);
}

void connections_init(struct connections *connections, struct loop *loop)
{
    *connections = (struct connections){ .loop = loop };
    TAILQ_INIT(&connections->evictable);
    TAILQ_INIT(&connections->admitted);
    periodic_start(&loop->ticker, &connections->sweep, 1, sweep, connections);
}

void connections_destroy(struct connections *connections)
{
    periodic_stop(&connections->sweep);
}

/* Before and after the protocol */

static void shake_hands(struct connection *connection)
{
    enum stream_result result = stream_shake_hands(&connection->stream);
    if (result != STREAM_DONE && result != STREAM_WAITS) {
        connection_close(connection, result);
        return;
    }
    connection->is_secured = result == STREAM_DONE;
    if (connection->is_secured) {
        /* No ticket carries our ACK, and a client with Nagle's algorithm would wait 40 ms for it. */
        setsockopt(connection->stream.fd, IPPROTO_TCP, TCP_QUICKACK, &(int){ 1 }, sizeof(int));
        stream_await_input(&connection->stream);
    }
    if (connection->is_secured && connection->server->options.takes_plain_text)
        connection->deadline = clock_monotonic_ms() + time_allowed_ms(connection);
    connection_set_memory(connection, 0);
}

static void take_turn(void *arg)
{
    struct connection *connection = arg;
    if (connection->is_secured)
        connection->server->options.protocol->advance(connection);
    else
        shake_hands(connection);
}

bool connection_defer(struct connection *connection)
{
    struct scheduler *scheduler = connection->server->connections->loop->scheduler;
    if (scheduler_has_time(scheduler, LANE_PARSING))
        return false;
    scheduler_defer(scheduler, LANE_PARSING, &connection->turn);
    return true;
}

bool connection_is_still_trusted(struct connection *connection)
{
    return !connection->stream.tls ||
           tls_client_still_trusted(connection->server->tls, connection->stream.tls,
                                    &connection->tls_generation);
}

void connection_linger(struct connection *connection)
{
    stream_end_output(&connection->stream);
    connection_enter(connection, CONNECTION_CLOSING);
    connection_set_memory(connection, 0);
    stream_await_input(&connection->stream);
}

static void discard_input(struct connection *connection)
{
    ssize_t count = recv(connection->stream.fd, NULL, MAX_DISCARDED, MSG_TRUNC);
    connection->discarded += count > 0 ? (size_t)count : 0;
    /* Many clients read no reply before they have sent all of an upload. LINGER_MS still holds, but for an
     * admitted client, whose upload may take any time, it counts from the last byte. */
    if (count > 0 && connection->was_admitted)
        connection->deadline = clock_monotonic_ms() + time_allowed_ms(connection);
    bool has_room =
        connection->discarded < MAX_DISCARDED || connection->server->options.protocol->carries_streams;
    if (count > 0 ? has_room : count < 0 && errno == EAGAIN)
        stream_await_input(&connection->stream);
    else
        connection_close(connection, STREAM_ENDED);
}

/* A TLS record of the type handshake starts with a byte that no HTTP request does. False if none has come. */
static bool tell_tls_from_plain_text(struct connection *connection)
{
    unsigned char first = 0;
    if (recv(connection->stream.fd, &first, 1, MSG_PEEK) < 0 && errno == EAGAIN)
        return false;
    connection->is_secured = first != SSL3_RT_HANDSHAKE;
    if (!connection->is_secured) {
        stream_start_tls(&connection->stream,
                         tls_server_accept(connection->server->tls, &connection->tls_generation));
        connection->deadline = MIN(connection->deadline, clock_monotonic_ms() + REQUEST_TIMEOUT_MS);
    }
    return true;
}

static void on_ready(void *arg)
{
    struct connection *connection = arg;
    if (connection->turn.queue) /* that will do what is due */
        return;
    if (connection->state == CONNECTION_CLOSING)
        discard_input(connection);
    else if (!connection->is_secured && !connection->stream.tls && !tell_tls_from_plain_text(connection))
        stream_await_input(&connection->stream);
    else if (connection->is_secured)
        take_turn(connection);
    else
        scheduler_submit(connection->server->connections->loop->scheduler,
                         SSL_in_before(connection->stream.tls) ? LANE_HELLOS : LANE_HANDSHAKES,
                         &connection->turn);
}

/* Listening */

static struct connection *connection_new(struct server *server, int fd, const struct address *peer)
{
    struct connection *connection = memory_new(1, server->options.protocol->size);
    connection->server = server;
    connection->turn = (struct job){ .run = take_turn, .arg = connection };
    connection->is_secured = !server->tls;
    connection->deadline = clock_monotonic_ms() + time_allowed_ms(connection);
    address_format_host(peer, connection->peer);
    SSL *tls = server->tls && !server->options.takes_plain_text
                   ? tls_server_accept(server->tls, &connection->tls_generation)
                   : NULL;
    stream_open(&connection->stream, server->connections->loop->base, fd, tls, on_ready, connection);
    stream_await_input(&connection->stream);
    TAILQ_INSERT_TAIL(&server->connections->evictable, connection, link);
    server->open++;
    return connection;
}

/* A full listener takes one a turn, so that each can be read before it is evicted in its own turn. */
static void on_acceptable(evutil_socket_t listener, short events, void *arg)
{
    (void)events;
    struct server *server = arg;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        struct address peer;
        int fd = accept4(listener, &peer.any, &(socklen_t){ sizeof peer.v6 }, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0 && errno != EAGAIN && errno != ECONNABORTED) {
            LOG(LOG_LEVEL_WARN,
                "cannot accept a connection; raise the descriptor limit or lower MAX_CONNECTIONS",
                LOG_STRING("error", strerror(errno)));
            event_del(server->listener); /* or it would fail again at once; a sweep or a close resumes it */
        }
        if (fd < 0)
            return;
        const struct connection *newest = connection_new(server, fd, &peer);
        if (server->open > server->options.max_connections) {
            drop_for_connection_limit(server, newest);
            return;
        }
    }
}

struct server *server_new(struct connections *connections, const struct server_options *options,
                          struct error *error)
{
    struct loop *loop = connections->loop;
    struct tls_server *tls = NULL;
    if ((options->tls.certificate_file || options->certificate) &&
        !(tls = tls_server_new(loop->watcher, &options->tls, options->certificate, error)))
        return NULL;
    struct address bound = options->address;
    int fd = address_listen(&bound, error);
    if (fd < 0) {
        int cause = errno;
        tls_server_free(tls);
        errno = cause;
        return NULL;
    }
    if (options->protocol->carries_streams) /* connections inherit either */
        socket_suit_streams(fd);
    else
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ KERNEL_SEND_BYTES }, sizeof(int));
    struct server *server = memory_new(1, sizeof *server);
    *server = (struct server){ .options = *options, .connections = connections, .tls = tls };
    server->options.address = bound;
    server->listener = must_have(event_new(loop->base, fd, EV_READ | EV_PERSIST, on_acceptable, server));
    update_listener(server);
    LIST_INSERT_HEAD(&connections->servers, server, link);
    LOG(LOG_LEVEL_INFO, "listening", LOG_STRING("listener", options->name),
        LOG_STRING("address", address_format(&bound).text),
        LOG_STRING("scheme", tls && !options->takes_plain_text ? "https" : "http"));
    return server;
}

void server_drain(struct server *server)
{
    server->ends_keep_alive = true;
    struct connection *each;
    TAILQ_FOREACH(each, &server->connections->evictable, link)
        if (each->server == server && each->state == CONNECTION_IDLE)
            each->deadline = MIN(each->deadline, clock_monotonic_ms() + DRAIN_QUIET_MS);
}

void server_stop_listening(struct server *server)
{
    if (!server->listener)
        return;
    int fd = event_get_fd(server->listener);
    event_free(server->listener);
    server->listener = NULL;
    close(fd);
    struct connection *each;
    TAILQ_FOREACH(each, &server->connections->evictable, link)
        if (each->server == server && time_allowed_ms(each) == DRAIN_IDLE_MS)
            each->deadline = clock_monotonic_ms() + DRAIN_IDLE_MS;
}

static void close_all_from(struct connection *first, const struct server *server)
{
    for (struct connection *each = first, *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->server == server)
            connection_close(each, STREAM_ENDED);
    }
}

void server_free(struct server *server)
{
    if (!server)
        return;
    server_stop_listening(server);
    close_all_from(TAILQ_FIRST(&server->connections->evictable), server);
    close_all_from(TAILQ_FIRST(&server->connections->admitted), server);
    LIST_REMOVE(server, link);
    tls_server_free(server->tls);
    memory_free(server);
}
