#include "net/guard.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "net/anchor.h"
#include "net/tls_server.h"

enum {
    REQUEST_TIMEOUT_MS = 10000, /* to send a request, and again to read its reply */
    IDLE_TIMEOUT_MS = 120000,   /* longer than gateways keep a pooled connection */
    DRAIN_IDLE_MS = 100,        /* for a request that is already on the wire */
    SWEEP_INTERVAL_MS = 250,
    /* An endless chunk-size line, or pipelining without reading, escapes evhttp's own limits. */
    CONNECTION_MAX_BYTES = 256 * 1024,
    TOTAL_MAX_COST = 16 * 1024 * 1024,
    ALWAYS_AFFORDABLE = 8 * 1024,  /* so that a probe gets through when others have spent the total */
    KERNEL_SEND_BYTES = 32 * 1024, /* else the kernel keeps megabytes for a peer that does not read */
    COST_PER_PIECE = 64,           /* evhttp allocates for each line that it takes off the input */
};

#define DROP_UNCOUNTED DROP_REASON_COUNT

struct connection {
    struct guard *guard;
    struct bufferevent *stream;
    struct evhttp_connection *http; /* NULL until adopted */
    struct evbuffer_cb_entry *meter;
    struct anchor *anchor;
    struct event *soon; /* adopts it, and later carries out a condemnation */
    SSL *tls;           /* NULL for plain HTTP */
    int fd;
    bool held;
    bool idle;   /* no byte of the next request yet */
    bool served; /* a first request is timed from the connect, later ones from their first byte */
    bool condemned;
    enum guard_drop verdict; /* why, if condemned */
    size_t bytes;            /* received since the last reply */
    size_t http_cost;
    size_t tls_cost;
    int64_t deadline;
    TAILQ_ENTRY(connection) link;
};

struct guard {
    struct event_base *base;
    struct evconnlistener *listener; /* NULL once draining */
    unsigned max_connections;
    struct guard_counts counts;
    size_t total_cost;
    TAILQ_HEAD(, connection) droppable; /* adopted and not held; the longest idle or stalled first */
    struct connection **by_fd;          /* evhttp has no slot for our pointer */
    size_t by_fd_size;
    struct event *sweep;
};

static void update_listener(struct guard *guard)
{
    if (!guard->listener)
        return;
    if (guard->counts.open <= guard->max_connections)
        evconnlistener_enable(guard->listener);
    else
        evconnlistener_disable(guard->listener);
}

static size_t cost_of(const struct connection *connection)
{
    return connection->http_cost + connection->tls_cost;
}

static void set_costs(struct connection *connection, size_t http_cost, size_t tls_cost)
{
    connection->guard->total_cost += http_cost + tls_cost - cost_of(connection);
    connection->http_cost = http_cost;
    connection->tls_cost = tls_cost;
}

static void connection_free(struct connection *connection)
{
    struct guard *guard = connection->guard;
    guard->counts.open--;
    event_free(connection->soon);
    memory_free(connection);
    update_listener(guard);
}

static void on_closed(struct evhttp_connection *http, void *arg)
{
    (void)http;
    struct connection *connection = arg;
    struct guard *guard = connection->guard;
    evbuffer_remove_cb_entry(bufferevent_get_input(connection->stream), connection->meter);
    anchor_free(connection->anchor);
    if (connection->tls) {
        SSL_set_info_callback(connection->tls, NULL);
        BIO_set_callback_ex(SSL_get_rbio(connection->tls), NULL);
    }
    set_costs(connection, 0, 0);
    guard->by_fd[connection->fd] = NULL;
    if (connection->held) { /* guard_reply() frees it */
        connection->http = NULL;
        return;
    }
    TAILQ_REMOVE(&guard->droppable, connection, link);
    connection_free(connection);
}

static void empty_buffer(struct evbuffer *buffer)
{
    evbuffer_unfreeze(buffer, true);
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

/* libevent frees a stream only after all other ready connections have had their turn, and each of them may
 * take as much again. So what is large is freed at once. */
static void drop(struct connection *connection, enum guard_drop reason)
{
    struct bufferevent *stream = connection->stream;
    SSL *tls = connection->tls;
    reason = connection->condemned ? connection->verdict : reason;
    if (reason != DROP_UNCOUNTED)
        connection->guard->counts.dropped[reason]++;
    bufferevent_incref(stream);
    evhttp_connection_free(connection->http);
    empty_buffer(bufferevent_get_input(stream));
    empty_buffer(bufferevent_get_output(stream));
    if (tls && SSL_clear(tls) == 1)
        SSL_free_buffers(tls);
    bufferevent_decref(stream);
}

/* The oldest and not the largest, or many small ones could keep every handshake out. */
static struct connection *first_costly_other(const struct connection *current)
{
    struct connection *each;
    TAILQ_FOREACH(each, &current->guard->droppable, link) {
        if (each != current && cost_of(each) > ALWAYS_AFFORDABLE)
            break;
    }
    return each;
}

/* evhttp is working on this connection further up the stack, so it cannot be freed here. */
static void condemn(struct connection *connection, enum guard_drop reason)
{
    connection->condemned = true;
    connection->verdict = reason;
    event_active(connection->soon, EV_TIMEOUT, 0);
}

/* `current` is the connection that is being read. */
static void keep_total(struct connection *current)
{
    struct connection *other = NULL;
    while (current->guard->total_cost > TOTAL_MAX_COST && (other = first_costly_other(current)))
        drop(other, DROP_MEMORY_LIMIT);
    if (current->guard->total_cost > TOTAL_MAX_COST && cost_of(current) > ALWAYS_AFFORDABLE)
        condemn(current, DROP_MEMORY_LIMIT);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *arg)
{
    (void)input;
    struct connection *connection = arg;
    struct guard *guard = connection->guard;
    connection->bytes += change->n_added;
    set_costs(connection, connection->http_cost + change->n_added + (change->n_deleted ? COST_PER_PIECE : 0),
              connection->tls ? tls_memory_cost(connection->tls) : 0);
    if (connection->held || connection->condemned)
        return;
    if (connection->idle) { /* a request begins, so those that stay idle are evicted before this one */
        connection->idle = false;
        if (connection->served)
            connection->deadline = clock_monotonic_ms() + REQUEST_TIMEOUT_MS;
        TAILQ_REMOVE(&guard->droppable, connection, link);
        TAILQ_INSERT_TAIL(&guard->droppable, connection, link);
    }
    if (connection->bytes > CONNECTION_MAX_BYTES)
        condemn(connection, DROP_MEMORY_LIMIT);
    keep_total(connection);
}

/* What a handshake takes never passes through the input buffer. */
static void on_tls_step(const SSL *tls, int step, int result)
{
    struct connection *connection = SSL_get_app_data(tls);
    if (step != SSL_CB_ACCEPT_EXIT || connection->condemned)
        return;
    const char *failure = result == 1 ? NULL : tls_handshake_failure();
    if (failure) { /* libevent closes it */
        connection->guard->counts.dropped[DROP_TLS]++;
        LOG(LOG_LEVEL_DEBUG, "TLS handshake failed", LOG_STRING("error", failure));
        return;
    }
    set_costs(connection, connection->http_cost, tls_memory_cost(tls));
    if (!connection->held) /* a late write can finish a KeyUpdate while its request is being worked on */
        keep_total(connection);
}

/* Nor does a record that is never finished. If this one is, on_input() takes the charge back. */
static long on_tls_socket(BIO *socket, int operation, const char *data, size_t size, int unused,
                          long unused_too, int result,
                          size_t *done) /* NOLINT(readability-non-const-parameter) */
{
    (void)data, (void)size, (void)unused, (void)unused_too, (void)done;
    struct connection *connection = (void *)BIO_get_callback_arg(socket);
    if (operation == (BIO_CB_READ | BIO_CB_RETURN) && result > 0 && !connection->tls_cost &&
        !connection->held) {
        keep_total(connection);
        set_costs(connection, connection->http_cost, TLS_RECORD_COST);
    }
    return result;
}

static void index_connection(struct guard *guard, struct connection *connection)
{
    size_t fd = (size_t)connection->fd;
    if (fd >= guard->by_fd_size) {
        size_t size = 2 * (fd + 1);
        guard->by_fd = memory_resize(guard->by_fd, size * sizeof(void *));
        memset(guard->by_fd + guard->by_fd_size, 0, (size - guard->by_fd_size) * sizeof(void *));
        guard->by_fd_size = size;
    }
    guard->by_fd[fd] = connection;
}

/* evhttp has no hook for a new connection, but by now its own is the argument of the stream's callbacks. */
static void adopt(struct connection *connection)
{
    struct guard *guard = connection->guard;
    void *http = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    bufferevent_decref(connection->stream);
    if (!http) {
        connection_free(connection);
        return;
    }
    connection->http = http;
    connection->fd = bufferevent_getfd(connection->stream);
    connection->anchor = anchor_new(guard->base, connection->fd);
    connection->idle = true;
    connection->deadline = clock_monotonic_ms() + (guard->listener ? REQUEST_TIMEOUT_MS : DRAIN_IDLE_MS);
    connection->meter =
        must_have(evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection));
    evhttp_connection_set_closecb(http, on_closed, connection);
    connection->tls = bufferevent_openssl_get_ssl(connection->stream);
    if (connection->tls) {
        SSL_set_app_data(connection->tls, connection);
        SSL_set_info_callback(connection->tls, on_tls_step);
        BIO_set_callback_arg(SSL_get_rbio(connection->tls), (char *)connection);
        BIO_set_callback_ex(SSL_get_rbio(connection->tls), on_tls_socket);
    }
    if (guard->counts.open > guard->max_connections && !TAILQ_EMPTY(&guard->droppable))
        drop(TAILQ_FIRST(&guard->droppable), DROP_CONNECTION_LIMIT);
    index_connection(guard, connection);
    TAILQ_INSERT_TAIL(&guard->droppable, connection, link);
}

static void on_soon(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct connection *connection = arg;
    if (connection->http)
        drop(connection, connection->verdict);
    else
        adopt(connection);
}

void guard_admit(struct guard *guard, struct bufferevent *stream)
{
    struct connection *connection = memory_new(1, sizeof *connection);
    connection->guard = guard;
    connection->stream = stream;
    connection->soon = must_have(evtimer_new(guard->base, on_soon, connection));
    bufferevent_incref(stream); /* evhttp frees it if its own setup fails */
    event_active(connection->soon, EV_TIMEOUT, 0);
    guard->counts.open++;
    if (guard->counts.open > guard->max_connections)
        update_listener(guard);
}

struct connection *guard_hold(struct guard *guard, struct evhttp_request *request)
{
    int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
    struct connection *connection = fd >= 0 && (size_t)fd < guard->by_fd_size ? guard->by_fd[fd] : NULL;
    if (!connection || connection->condemned)
        return NULL;
    if (connection->tls && !tls_client_still_trusted(connection->tls)) {
        condemn(connection, DROP_TLS);
        return NULL;
    }
    TAILQ_REMOVE(&guard->droppable, connection, link);
    connection->held = true;
    guard->counts.held++;
    return connection;
}

static void on_reply_sent(struct evhttp_request *request, void *arg)
{
    struct connection *connection = arg;
    if (evhttp_request_get_command(request) == EVHTTP_REQ_CONNECT) { /* evhttp would keep it as a tunnel */
        condemn(connection, DROP_UNCOUNTED);
        return;
    }
    connection->bytes = evbuffer_get_length(bufferevent_get_input(connection->stream));
    set_costs(connection, connection->bytes, connection->tls_cost);
    anchor_set(connection->anchor);
    connection->served = true;
    connection->idle = connection->bytes == 0;
    int64_t idle_timeout = connection->guard->listener ? IDLE_TIMEOUT_MS : DRAIN_IDLE_MS;
    connection->deadline = clock_monotonic_ms() + (connection->idle ? idle_timeout : REQUEST_TIMEOUT_MS);
}

void guard_reply(struct connection *connection, struct evhttp_request *request, int status,
                 const char *reason)
{
    struct guard *guard = connection->guard;
    guard->counts.held--;
    if (!connection->http) {
        connection_free(connection);
        evhttp_send_reply(request, status, reason, NULL); /* which only frees it */
        return;
    }
    connection->held = false;
    /* A reply that is not read stays in memory. The next input on any connection restores the total. */
    size_t reply = evbuffer_get_length(evhttp_request_get_output_buffer(request));
    set_costs(connection, connection->http_cost + reply, connection->tls_cost);
    connection->deadline = clock_monotonic_ms() + REQUEST_TIMEOUT_MS;
    TAILQ_INSERT_TAIL(&guard->droppable, connection, link);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, connection);

    /* A socket nearly always has room, so write in this turn of the loop, without asking the kernel; a line
     * logged before now still leaves first. Not for a pipeline, whose requests would then share one turn. */
    bool pipelined = evbuffer_get_length(bufferevent_get_input(connection->stream)) > 0;
    int fd = connection->fd;
    evhttp_send_reply(request, status, reason, NULL);
    if (!pipelined)
        event_base_active_by_fd(guard->base, fd, EV_WRITE);
}

static void on_sweep(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct guard *guard = arg;
    int64_t now = clock_monotonic_ms();
    for (struct connection *each = TAILQ_FIRST(&guard->droppable), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->deadline <= now)
            drop(each, DROP_TIMEOUT);
    }
    /* One over the limit is let in while all others are held, and must not keep the listener shut. */
    if (guard->counts.open > guard->max_connections && !TAILQ_EMPTY(&guard->droppable))
        drop(TAILQ_FIRST(&guard->droppable), DROP_CONNECTION_LIMIT);
    update_listener(guard);
}

/* Out of descriptors, accept() would fail again at once, for ever. The callback's argument is evhttp's, so it
 * cannot reach the guard: it only shuts the listener, and the next sweep, or a connection that closes, opens
 * it again. */
static void on_accept_error(struct evconnlistener *listener, void *arg)
{
    (void)arg;
    LOG(LOG_LEVEL_WARN, "cannot accept a connection; raise the descriptor limit or lower MAX_CONNECTIONS",
        LOG_STRING("error", strerror(errno)));
    evconnlistener_disable(listener);
}

void guard_drain(struct guard *guard)
{
    guard->listener = NULL;
    struct connection *each;
    TAILQ_FOREACH(each, &guard->droppable, link) {
        if (each->idle) {
            each->served = true; /* so that a first byte gives it the full time */
            each->deadline = clock_monotonic_ms() + DRAIN_IDLE_MS;
        }
    }
}

struct guard *guard_new(struct event_base *base, struct evconnlistener *listener, unsigned max_connections)
{
    struct guard *guard = memory_new(1, sizeof *guard);
    *guard = (struct guard){ .base = base, .listener = listener, .max_connections = max_connections };
    TAILQ_INIT(&guard->droppable);
    guard->sweep = must_have(event_new(base, -1, EV_PERSIST, on_sweep, guard));
    timer_start(guard->sweep, SWEEP_INTERVAL_MS);
    evconnlistener_set_error_cb(listener, on_accept_error);
    int send_bytes = KERNEL_SEND_BYTES; /* connections inherit it */
    setsockopt(evconnlistener_get_fd(listener), SOL_SOCKET, SO_SNDBUF, &send_bytes, sizeof send_bytes);
    return guard;
}

void guard_free(struct guard *guard)
{
    event_free(guard->sweep);
    memory_free(guard->by_fd);
    memory_free(guard);
}

const struct guard_counts *guard_counts(const struct guard *guard)
{
    return &guard->counts;
}
