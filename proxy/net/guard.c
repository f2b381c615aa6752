#include "net/guard.h"

#include <errno.h>
#include <event2/buffer.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/log.h"

enum {
    REQUEST_TIMEOUT_MS = 10000, /* to send a request, and again to read its reply */
    IDLE_TIMEOUT_MS = 120000,   /* longer than gateways keep a pooled connection */
    DRAIN_IDLE_MS = 100,        /* for a request that is already on the wire */
    SWEEP_INTERVAL_MS = 250,
    /* An endless chunk-size line, or pipelining without reading, escapes evhttp's own limits. */
    CONNECTION_MAX_BYTES = 256 * 1024,
    TOTAL_MAX_COST = 16 * 1024 * 1024,
    ALWAYS_AFFORDABLE = 8 * 1024, /* so that a probe gets through when others have spent the total */
    COST_PER_PIECE = 64,          /* evhttp allocates for each line that it takes off the input */
};

struct connection {
    struct guard *guard;
    struct bufferevent *stream;
    struct evhttp_connection *http; /* NULL until adopted */
    struct evbuffer_cb_entry *meter;
    struct event *soon; /* adopts it, and later carries out a condemnation */
    int fd;
    bool held;
    bool idle; /* no byte of the next request yet */
    bool
        served; /* the time for a first request runs from the connect, for later ones from their first byte */
    bool condemned;
    size_t bytes; /* received since the last reply */
    size_t cost;
    int64_t deadline;
    TAILQ_ENTRY(connection) link;
};

struct guard {
    struct event_base *base;
    struct evconnlistener *listener; /* NULL once draining */
    unsigned max_connections;
    struct guard_counts counts;
    size_t total_cost;
    TAILQ_HEAD(, connection) droppable; /* adopted and not held; least recently served first */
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

static void set_cost(struct connection *connection, size_t cost)
{
    connection->guard->total_cost += cost - connection->cost;
    connection->cost = cost;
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
    set_cost(connection, 0);
    guard->by_fd[connection->fd] = NULL;
    if (connection->held) { /* guard_release() frees it */
        connection->http = NULL;
        return;
    }
    TAILQ_REMOVE(&guard->droppable, connection, link);
    connection_free(connection);
}

static void drop(struct connection *connection, enum guard_drop reason)
{
    connection->guard->counts.dropped[reason]++;
    evhttp_connection_free(connection->http);
}

static struct connection *costliest(struct guard *guard)
{
    struct connection *worst = NULL;
    struct connection *each;
    TAILQ_FOREACH(each, &guard->droppable, link) {
        if (!each->condemned && each->cost > (worst ? worst->cost : ALWAYS_AFFORDABLE))
            worst = each;
    }
    return worst;
}

/* evhttp is working on this connection further up the stack, so it cannot be freed here. */
static void condemn(struct connection *connection)
{
    connection->condemned = true;
    event_active(connection->soon, EV_TIMEOUT, 0);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *arg)
{
    (void)input;
    struct connection *connection = arg;
    struct guard *guard = connection->guard;
    connection->bytes += change->n_added;
    set_cost(connection, connection->cost + change->n_added + (change->n_deleted ? COST_PER_PIECE : 0));
    if (connection->idle && connection->served)
        connection->deadline = clock_monotonic_ms() + REQUEST_TIMEOUT_MS;
    connection->idle = false;
    if (connection->held || connection->condemned)
        return;
    if (connection->bytes > CONNECTION_MAX_BYTES)
        condemn(connection);
    while (guard->total_cost > TOTAL_MAX_COST && !connection->condemned) {
        struct connection *worst = costliest(guard);
        if (!worst)
            break;
        if (worst == connection)
            condemn(connection);
        else
            drop(worst, DROP_MEMORY_LIMIT);
    }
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
    connection->idle = true;
    connection->deadline = clock_monotonic_ms() + (guard->listener ? REQUEST_TIMEOUT_MS : DRAIN_IDLE_MS);
    connection->meter =
        must_have(evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection));
    evhttp_connection_set_closecb(http, on_closed, connection);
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
        drop(connection, DROP_MEMORY_LIMIT);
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
    TAILQ_REMOVE(&guard->droppable, connection, link);
    connection->held = true;
    guard->counts.held++;
    return connection;
}

static void on_reply_sent(struct evhttp_request *request, void *arg)
{
    (void)request;
    struct connection *connection = arg;
    connection->bytes = evbuffer_get_length(bufferevent_get_input(connection->stream));
    set_cost(connection, connection->bytes);
    connection->served = true;
    connection->idle = connection->bytes == 0;
    int64_t idle_timeout = connection->guard->listener ? IDLE_TIMEOUT_MS : DRAIN_IDLE_MS;
    connection->deadline = clock_monotonic_ms() + (connection->idle ? idle_timeout : REQUEST_TIMEOUT_MS);
}

void guard_release(struct connection *connection, struct evhttp_request *request)
{
    struct guard *guard = connection->guard;
    guard->counts.held--;
    if (!connection->http) {
        connection_free(connection);
        return;
    }
    connection->held = false;
    connection->deadline = clock_monotonic_ms() + REQUEST_TIMEOUT_MS;
    TAILQ_INSERT_TAIL(&guard->droppable, connection, link);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, connection);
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
    struct timeval interval = timeval_of_ms(SWEEP_INTERVAL_MS);
    event_add(guard->sweep, &interval);
    evconnlistener_set_error_cb(listener, on_accept_error);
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
