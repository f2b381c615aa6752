#include "http_server/connections.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent_ssl.h>
#include <malloc.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "http_server/tls_server.h"
#include "loop/epoll_pin.h"

enum {
    REQUEST_TIMEOUT_MS = 10000, /* to send a request, and again to read its reply */
    IDLE_TIMEOUT_MS = 120000,   /* longer than gateways keep a pooled connection */
    DRAIN_IDLE_MS = 100,        /* for a request that is already on the wire */
    ACCEPTS_PER_TURN = 128,
    MAX_TLS_STEPS = 5, /* between two replies: the handshake and KeyUpdates, which could come without end */
    /* An endless chunk-size line, or pipelining without reading, escapes evhttp's own limits. */
    CONNECTION_MAX_BYTES = 256 * 1024,
    TOTAL_MAX_COST = 16 * 1024 * 1024,
    HELD_MAX_COST = 12 * 1024 * 1024, /* what is held cannot be evicted, and must leave room for probes */
    SMALL_COST = 8 * 1024,            /* such connections are the last to go for memory */
    KERNEL_SEND_BYTES = 32 * 1024,    /* else the kernel keeps megabytes for a peer that does not read */
    COST_PER_PIECE = 64,              /* evhttp allocates for each line that it takes off the input */
    /* Dependencies can take much memory too, though seldom. Connections then give way, so that the heap stays
     * at what fits into 64 MiB beside the libraries. */
    HEAP_MAX = 40 * 1024 * 1024,
    HEAP_MAX_CONNECTIONS = 1024, /* for each listener; whoever allows more has raised the memory limit too */
    LEAST_ALLOWANCE = 4 * 1024 * 1024,
    MEASURE_INTERVAL_MS = 50,
    PLAIN_UPKEEP = 3 * 1024, /* what an idle connection takes */
    TLS_UPKEEP = 19 * 1024,
    FEW_LINES = 64, /* input with more takes evhttp a while to parse, and waits its turn for the CPU */
};

#define DROP_UNCOUNTED DROP_REASON_COUNT

enum state {
    ARRIVING = 1 << 0,    /* accepted; evhttp is still setting it up */
    CONNECTED = 1 << 1,   /* no byte of a first request yet */
    PARKED = 1 << 2,      /* its TLS handshake waits for CPU */
    HANDSHAKING = 1 << 3, /* it has been given the CPU for one step of that */
    READING = 1 << 4,
    HELD = 1 << 5, /* its request is being worked on */
    REPLYING = 1 << 6,
    IDLE = 1 << 7,
    CONDEMNED = 1 << 8, /* it is closed as soon as evhttp is off the stack */
    ORPHANED = 1 << 9,  /* evhttp closed it while it was held; the reply frees it */
    GONE = 1 << 10,

    OPENING = CONNECTED | PARKED | HANDSHAKING,
    EVICTABLE = OPENING | READING | REPLYING | IDLE | CONDEMNED,
};

/* The states from which each may be entered. Nothing but its reply or its peer ends a hold. */
static unsigned predecessors_of(enum state state)
{
    switch (state) {
    case CONNECTED:
        return ARRIVING | HANDSHAKING;
    case PARKED:
        return CONNECTED;
    case HANDSHAKING:
        return CONNECTED | PARKED;
    case READING:
        return CONNECTED | HANDSHAKING | REPLYING | IDLE;
    case HELD:
        return READING;
    case REPLYING:
    case ORPHANED:
        return HELD;
    case IDLE:
        return REPLYING;
    case CONDEMNED:
        return EVICTABLE & ~CONDEMNED;
    case GONE:
        return ARRIVING | EVICTABLE | ORPHANED;
    default:
        return 0;
    }
}

enum version { VERSION_AWAITED, VERSION_1_1, VERSION_OTHER };

struct connection {
    enum state state; /* only move() writes it */
    struct listener *listener;
    struct bufferevent *stream;
    struct evhttp_connection *http;
    struct evbuffer_cb_entry *meter;
    struct epoll_pin *pin;
    struct event *soon; /* does what its state calls for, once evhttp is off the stack */
    struct job handshake;
    struct job parsing;
    SSL *tls; /* NULL for plain HTTP */
    unsigned tls_generation;
    unsigned tls_steps;
    int fd;
    enum drop_reason verdict; /* why, if condemned */
    size_t received;          /* bytes since the last reply */
    size_t parsed;
    size_t nuls; /* among the bytes that belong to no earlier request */
    bool stray_nul;
    enum version version; /* of the request that evhttp is at */
    size_t upkeep;
    size_t http_cost;
    size_t tls_cost;
    int64_t deadline;
    TAILQ_ENTRY(connection) link;
};

struct connections {
    struct loop *loop;
    LIST_HEAD(, listener) listeners;
    size_t total_cost;
    size_t held_cost;
    size_t total_upkeep;
    size_t held_upkeep;
    size_t allowance; /* for costs and upkeep together: what the rest of the process leaves */
    size_t heap_max;
    TAILQ_HEAD(, connection) evictable; /* the longest idle or stalled first */
    struct connection **by_fd;          /* evhttp has no slot for our pointer */
    size_t by_fd_size;
    struct periodic sweep;
    struct event *trim;
    struct event *measure;
};

static void update_listener(const struct listener *listener)
{
    if (!listener->socket)
        return;
    if (listener->open <= listener->max_connections && listener->arriving < ACCEPTS_PER_TURN)
        evconnlistener_enable(listener->socket);
    else
        evconnlistener_disable(listener->socket);
}

static size_t cost_of(const struct connection *connection)
{
    return connection->http_cost + connection->tls_cost;
}

static void set_costs(struct connection *connection, size_t http_cost, size_t tls_cost)
{
    struct connections *connections = connection->listener->connections;
    size_t change = http_cost + tls_cost - cost_of(connection); /* a fall wraps around, and so subtracts */
    connections->total_cost += change;
    connections->held_cost += connection->state & (HELD | ORPHANED) ? change : 0;
    connection->http_cost = http_cost;
    connection->tls_cost = tls_cost;
}

/* Adds the connection to the counts of its state, or with a `step` of -1 takes it out of them. */
static void count(const struct connection *connection, int step)
{
    struct listener *listener = connection->listener;
    if (connection->state == ARRIVING)
        listener->arriving += (unsigned)step;
    if (connection->state & (HELD | ORPHANED)) {
        listener->connections->held_cost += (size_t)step * cost_of(connection);
        listener->connections->held_upkeep += (size_t)step * connection->upkeep;
    }
}

/* The one place where a state changes. Returns false, having done nothing, for a move that is not allowed;
 * so a callback that comes late cannot disturb a connection that is held. GONE frees it. */
static bool move(struct connection *connection, enum state to)
{
    enum state from = connection->state;
    if (!(predecessors_of(to) & from))
        return false;
    struct listener *listener = connection->listener;
    struct connections *connections = listener->connections;
    count(connection, -1);
    job_cancel(&connection->handshake);
    connection->state = to;
    count(connection, 1);

    /* Progress in HTTP sends it to the back of the line for eviction; steps of a handshake do not. */
    bool keeps_place = to == CONDEMNED || (from & OPENING && to & OPENING);
    if (from & EVICTABLE && !keeps_place)
        TAILQ_REMOVE(&connections->evictable, connection, link);
    if (to & EVICTABLE && !keeps_place)
        TAILQ_INSERT_TAIL(&connections->evictable, connection, link);

    /* A first request is timed from the connect, and later ones from their first byte. */
    if (to & EVICTABLE && !keeps_place && !(from & OPENING && listener->socket)) {
        bool waits = to & (CONNECTED | IDLE);
        int64_t timeout = waits && !listener->socket ? DRAIN_IDLE_MS
                          : to == IDLE               ? IDLE_TIMEOUT_MS
                                                     : REQUEST_TIMEOUT_MS;
        connection->deadline = clock_monotonic_ms() + timeout;
    }
    if (to & (PARKED | CONDEMNED))
        event_active(connection->soon, EV_TIMEOUT, 0);
    if (to == GONE) {
        set_costs(connection, 0, 0);
        listener->open--;
        connections->total_upkeep -= connection->upkeep;
        event_free(connection->soon);
        memory_free(connection);
    }
    if (from == ARRIVING || to == GONE)
        update_listener(listener);
    return true;
}

/* Closing */

static void on_closed(struct evhttp_connection *http, void *arg)
{
    (void)http;
    struct connection *connection = arg;
    evbuffer_remove_cb_entry(bufferevent_get_input(connection->stream), connection->meter);
    epoll_pin_free(connection->pin);
    job_cancel(&connection->parsing);
    if (connection->tls) {
        SSL_set_info_callback(connection->tls, NULL);
        BIO_set_callback_ex(SSL_get_rbio(connection->tls), NULL);
    }
    connection->listener->connections->by_fd[connection->fd] = NULL;
    connection->stream = NULL;
    connection->http = NULL;
    connection->tls = NULL;
    if (!move(connection, ORPHANED))
        move(connection, GONE);
}

static void empty_buffer(struct evbuffer *buffer)
{
    evbuffer_unfreeze(buffer, true);
    evbuffer_drain(buffer, evbuffer_get_length(buffer));
}

/* For a connection that evhttp may be working on further up the stack. */
static void condemn(struct connection *connection, enum drop_reason reason)
{
    if (move(connection, CONDEMNED))
        connection->verdict = reason;
}

/* libevent frees a stream only after all other ready connections have had their turn, and each of them may
 * take as much again. So what is large is freed at once. */
static void drop(struct connection *connection, enum drop_reason reason)
{
    condemn(connection, reason);
    if (connection->state != CONDEMNED)
        return;
    struct bufferevent *stream = connection->stream;
    SSL *tls = connection->tls;
    if (connection->verdict != DROP_UNCOUNTED)
        connection->listener->dropped[connection->verdict]++;
    bufferevent_incref(stream);
    evhttp_connection_free(connection->http);
    empty_buffer(bufferevent_get_input(stream));
    empty_buffer(bufferevent_get_output(stream));
    if (tls && SSL_clear(tls) == 1)
        SSL_free_buffers(tls);
    bufferevent_decref(stream);
}

/* However much is held, some room stays for those that are not, which probes are among. */
static bool is_over_allowance(const struct connections *connections)
{
    size_t taken = connections->total_cost + connections->total_upkeep;
    return taken > connections->allowance &&
           taken > connections->held_cost + connections->held_upkeep + LEAST_ALLOWANCE / 2;
}

static bool is_over_budget(const struct connections *connections)
{
    return connections->total_cost > TOTAL_MAX_COST || is_over_allowance(connections);
}

/* The oldest and not the largest, or many small ones could keep every handshake out. */
static void drop_for_memory(struct connections *connections, const struct connection *spared,
                            size_t least_cost)
{
    struct connection *next = TAILQ_FIRST(&connections->evictable);
    while (next && is_over_budget(connections)) {
        struct connection *each = next;
        next = TAILQ_NEXT(each, link);
        if (each != spared && cost_of(each) >= least_cost)
            drop(each, DROP_MEMORY_LIMIT);
    }
}

/* Keeps the total within its budget. `reading` is the connection that is on the stack, or NULL. */
static void trim(struct connections *connections, const struct connection *reading)
{
    drop_for_memory(connections, reading, SMALL_COST + 1);
    drop_for_memory(connections, reading, 1);
    if (is_over_allowance(connections)) /* then idle ones count too */
        drop_for_memory(connections, reading, 0);
    if (connections->total_cost + connections->total_upkeep > LEAST_ALLOWANCE &&
        !evtimer_pending(connections->measure, NULL))
        timer_start(connections->measure, MEASURE_INTERVAL_MS);
}

static void measure(struct connections *connections)
{
    struct mallinfo2 heap = mallinfo2();
    size_t in_use = heap.uordblks + heap.hblkhd;
    size_t room = connections->heap_max + connections->total_cost + connections->total_upkeep;
    connections->allowance = room > in_use + LEAST_ALLOWANCE ? room - in_use : LEAST_ALLOWANCE;
    bool gives_way = is_over_allowance(connections);
    trim(connections, NULL);
    if (gives_way) /* the holes that connections leave are too small for what takes their place */
        malloc_trim(0);
}

static void on_measure(evutil_socket_t fd, short events, void *connections)
{
    (void)fd, (void)events;
    measure(connections);
}

static void on_trim(evutil_socket_t fd, short events, void *connections)
{
    (void)fd, (void)events;
    trim(connections, NULL);
}

static void drop_for_connection_limit(const struct listener *listener)
{
    struct connection *each =
        listener->open > listener->max_connections ? TAILQ_FIRST(&listener->connections->evictable) : NULL;
    while (each && each->listener != listener)
        each = TAILQ_NEXT(each, link);
    if (each)
        drop(each, DROP_CONNECTION_LIMIT);
}

void connections_drop_expired(struct connections *connections)
{
    int64_t now = clock_monotonic_ms();
    for (struct connection *each = TAILQ_FIRST(&connections->evictable), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->deadline <= now)
            drop(each, DROP_TIMEOUT);
    }
}

static void sweep(void *arg)
{
    struct connections *connections = arg;
    connections_drop_expired(connections);
    measure(connections);
    const struct listener *listener;
    LIST_FOREACH(listener, &connections->listeners, link) {
        /* One over the limit is let in while all others are held, and must not keep the listener shut. */
        drop_for_connection_limit(listener);
        update_listener(listener);
    }
}

/* Reading */

static size_t count_bytes(struct evbuffer *buffer, size_t from, char wanted)
{
    struct evbuffer_ptr at;
    size_t found = 0;
    struct evbuffer_iovec piece;
    evbuffer_ptr_set(buffer, &at, from, EVBUFFER_PTR_SET);
    while ((size_t)at.pos < evbuffer_get_length(buffer) && evbuffer_peek(buffer, -1, &at, &piece, 1) > 0) {
        const char *end = (const char *)piece.iov_base + piece.iov_len;
        for (const char *byte = memchr(piece.iov_base, wanted, piece.iov_len); byte && byte < end; byte++)
            found += *byte == wanted;
        evbuffer_ptr_set(buffer, &at, piece.iov_len, EVBUFFER_PTR_ADD);
    }
    return found;
}

/* evhttp has no call that gives the version, so it is noted before evhttp takes the request line off the
 * input. No line ends before `from`. */
static void note_version(struct connection *connection, struct evbuffer *input, size_t from)
{
    struct evbuffer_ptr at;
    if (connection->version != VERSION_AWAITED || from == evbuffer_get_length(input))
        return;
    evbuffer_ptr_set(input, &at, from, EVBUFFER_PTR_SET);
    ev_ssize_t end = evbuffer_search(input, "\n", 1, &at).pos;
    if (end < 0)
        return;
    char tail[32] = ""; /* the version, and what spaces a sloppy client leaves after it */
    size_t length = (size_t)end < sizeof tail ? (size_t)end : sizeof tail - 1;
    evbuffer_ptr_set(input, &at, (size_t)end - length, EVBUFFER_PTR_SET);
    evbuffer_copyout_from(input, &at, tail, length);
    while (length > 0 && (tail[length - 1] == ' ' || tail[length - 1] == '\r'))
        tail[--length] = '\0';
    const char *version = strrchr(tail, ' ');
    /* RFC 9110 section 2.5: a later minor version counts as the latest that we know. */
    bool is_1_1 = version && strlen(version) == strlen(" HTTP/1.1") && starts_with(version, " HTTP/1.") &&
                  strchr("123456789", version[strlen(" HTTP/1.")]);
    connection->version = is_1_1 ? VERSION_1_1 : VERSION_OTHER;
}

static void resume_parsing(void *arg)
{
    const struct connection *connection = arg;
    bufferevent_setwatermark(connection->stream, EV_READ, 0, 0);
    if (connection->state != READING) /* evhttp has gone on without us, and starts the next read itself */
        return;
    bufferevent_enable(connection->stream, EV_READ);
    bufferevent_trigger(connection->stream, EV_READ, 0);
}

/* A watermark that is never reached keeps what has just been read from evhttp. */
static void ration_parsing(struct connection *connection, struct evbuffer *input, size_t from)
{
    struct scheduler *scheduler = connection->listener->connections->loop->scheduler;
    if (connection->state != READING || connection->parsing.queue ||
        count_bytes(input, from, '\n') <= FEW_LINES || scheduler_has_time(scheduler, LANE_PARSING))
        return;
    bufferevent_setwatermark(connection->stream, EV_READ, SIZE_MAX, 0);
    bufferevent_disable(connection->stream, EV_READ);
    scheduler_defer(scheduler, LANE_PARSING, &connection->parsing);
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *change, void *arg)
{
    struct connection *connection = arg;
    size_t cost = connection->http_cost + change->n_added;
    if (change->n_deleted) /* first comes the request line, whose target evhttp keeps twice */
        cost += COST_PER_PIECE + (connection->parsed == 0 ? change->n_deleted : 0);
    set_costs(connection, cost, connection->tls ? tls_memory_cost(connection->tls) : 0);
    connection->received += change->n_added;
    connection->parsed += change->n_deleted;
    size_t added_at = evbuffer_get_length(input) - change->n_added;
    if (change->n_added) {
        connection->nuls += count_bytes(input, added_at, '\0');
        note_version(connection, input, added_at);
    }

    if (connection->state != REPLYING) /* on_reply_sent() takes up what was pipelined */
        move(connection, READING);
    if (change->n_added)
        ration_parsing(connection, input, added_at);
    if (connection->received > CONNECTION_MAX_BYTES)
        condemn(connection, DROP_MEMORY_LIMIT);
    trim(connection->listener->connections, connection);
}

/* What a handshake takes never passes through the input buffer. */
static void on_tls_step(const SSL *tls, int step, int result)
{
    struct connection *connection = SSL_get_app_data(tls);
    if (step != SSL_CB_ACCEPT_EXIT || connection->state == CONDEMNED)
        return;
    if (result == 1 && connection->state & OPENING && connection->upkeep == TLS_UPKEEP) {
        connection->upkeep += tls_chain_cost(tls);
        connection->listener->connections->total_upkeep += tls_chain_cost(tls);
    }
    move(connection, CONNECTED);
    const char *failure = result == 1 ? NULL : tls_handshake_failure();
    if (failure) { /* libevent closes it */
        connection->listener->dropped[DROP_TLS]++;
        LOG(LOG_LEVEL_DEBUG, "TLS handshake failed", LOG_STRING("error", failure));
        return;
    }
    if (result == 1 && ++connection->tls_steps > MAX_TLS_STEPS)
        condemn(connection, DROP_TLS);
    set_costs(connection, connection->http_cost, tls_memory_cost(tls));
    trim(connection->listener->connections, connection);
}

static enum lane lane_of(const struct connection *connection)
{
    return SSL_get_state(connection->tls) == TLS_ST_BEFORE ? LANE_HELLOS : LANE_HANDSHAKES;
}

/* Each costly step of a handshake begins with a read, and libevent has no other way to put one off. */
static bool may_read_socket(struct connection *connection)
{
    struct scheduler *scheduler = connection->listener->connections->loop->scheduler;
    if (connection->state == CONNECTED && SSL_in_init(connection->tls))
        move(connection, scheduler_has_time(scheduler, lane_of(connection)) ? HANDSHAKING : PARKED);
    return !(connection->state & (PARKED | CONDEMNED));
}

static long on_tls_socket(BIO *socket, int operation, const char *data, size_t size, int unused,
                          long unused_too, int result,
                          size_t *done) /* NOLINT(readability-non-const-parameter) */
{
    (void)data, (void)size, (void)unused, (void)unused_too, (void)done;
    struct connection *connection = (void *)BIO_get_callback_arg(socket);
    if (operation == BIO_CB_READ && !may_read_socket(connection)) {
        BIO_clear_retry_flags(socket);
        BIO_set_retry_read(socket);
        return -1;
    }
    /* A record that is never finished does not reach on_input(). If this one does, that takes the charge
     * back. */
    if (operation == (BIO_CB_READ | BIO_CB_RETURN) && result > 0 && !connection->tls_cost) {
        trim(connection->listener->connections, connection);
        set_costs(connection, connection->http_cost, TLS_RECORD_COST);
    }
    return result;
}

static void resume_handshake(void *arg)
{
    struct connection *connection = arg;
    move(connection, HANDSHAKING);
    bufferevent_enable(connection->stream, EV_READ);
    event_base_active_by_fd(bufferevent_get_base(connection->stream), connection->fd, EV_READ);
}

/* Arriving */

static void index_connection(struct connections *connections, struct connection *connection)
{
    size_t fd = (size_t)connection->fd;
    if (fd >= connections->by_fd_size) {
        size_t size = 2 * (fd + 1);
        connections->by_fd = memory_resize(connections->by_fd, size * sizeof(void *));
        memset(connections->by_fd + connections->by_fd_size, 0,
               (size - connections->by_fd_size) * sizeof(void *));
        connections->by_fd_size = size;
    }
    connections->by_fd[fd] = connection;
}

/* evhttp has no hook for a new connection, but by now its own is the argument of the stream's callbacks. */
static void adopt(struct connection *connection)
{
    struct connections *connections = connection->listener->connections;
    void *http = NULL;
    bufferevent_getcb(connection->stream, NULL, NULL, NULL, &http);
    bufferevent_decref(connection->stream);
    if (!http) {
        move(connection, GONE);
        return;
    }
    connection->http = http;
    connection->fd = bufferevent_getfd(connection->stream);
    connection->pin = epoll_pin_new(connections->loop->base, connection->fd);
    connection->meter =
        must_have(evbuffer_add_cb(bufferevent_get_input(connection->stream), on_input, connection));
    evhttp_connection_set_closecb(http, on_closed, connection);
    if (connection->tls) {
        connection->tls_generation = tls_generation(connection->tls);
        SSL_set_app_data(connection->tls, connection);
        SSL_set_info_callback(connection->tls, on_tls_step);
        BIO_set_callback_arg(SSL_get_rbio(connection->tls), (char *)connection);
        BIO_set_callback_ex(SSL_get_rbio(connection->tls), on_tls_socket);
    }
    drop_for_connection_limit(connection->listener);
    index_connection(connections, connection);
    move(connection, CONNECTED);
    trim(connections, connection);
}

static void on_soon(evutil_socket_t fd, short events, void *arg)
{
    (void)fd, (void)events;
    struct connection *connection = arg;
    if (connection->state == ARRIVING) {
        adopt(connection);
    } else if (connection->state == PARKED) {
        bufferevent_disable(connection->stream, EV_READ);
        scheduler_defer(connection->listener->connections->loop->scheduler, lane_of(connection),
                        &connection->handshake);
    } else if (connection->state == CONDEMNED) {
        drop(connection, connection->verdict);
    }
}

void connections_admit(struct listener *listener, struct bufferevent *stream, bool tls)
{
    struct connection *connection = memory_new(1, sizeof *connection);
    *connection = (struct connection){ .state = ARRIVING,
                                       .listener = listener,
                                       .stream = stream,
                                       .upkeep = tls ? TLS_UPKEEP : PLAIN_UPKEEP,
                                       .handshake = { .run = resume_handshake, .arg = connection },
                                       .parsing = { .run = resume_parsing, .arg = connection },
                                       .tls = tls ? bufferevent_openssl_get_ssl(stream) : NULL };
    connection->soon = must_have(evtimer_new(listener->connections->loop->base, on_soon, connection));
    bufferevent_incref(stream); /* evhttp frees it if its own setup fails */
    event_active(connection->soon, EV_TIMEOUT, 0);
    listener->open++;
    listener->connections->total_upkeep += connection->upkeep;
    count(connection, 1);
    update_listener(listener);
}

/* Holding and replying */

struct connection *connections_hold(struct connections *connections, struct evhttp_request *request)
{
    int fd = bufferevent_getfd(evhttp_connection_get_bufferevent(evhttp_request_get_connection(request)));
    struct connection *connection =
        fd >= 0 && (size_t)fd < connections->by_fd_size ? connections->by_fd[fd] : NULL;
    if (connection && connection->tls &&
        !tls_client_still_trusted(connection->tls, &connection->tls_generation))
        condemn(connection, DROP_TLS);
    if (!connection || !move(connection, HELD))
        return NULL;
    size_t pipelined = connection->nuls ? count_bytes(bufferevent_get_input(connection->stream), 0, '\0') : 0;
    connection->stray_nul =
        connection->nuls &&
        connection->nuls > pipelined + count_bytes(evhttp_request_get_input_buffer(request), 0, '\0');
    connection->nuls = pipelined;
    return connection;
}

bool connection_had_stray_nul(const struct connection *connection)
{
    return connection->stray_nul;
}

bool connection_speaks_http_1_1(const struct connection *connection)
{
    return connection->version == VERSION_1_1;
}

SSL *connection_tls(const struct connection *connection)
{
    return connection->tls;
}

static size_t pipelined_bytes(const struct connection *connection)
{
    return connection->stream ? evbuffer_get_length(bufferevent_get_input(connection->stream)) : 0;
}

size_t connection_request_cost(const struct connection *connection)
{
    return connection->http_cost - pipelined_bytes(connection);
}

void connection_set_request_cost(struct connection *connection, size_t cost)
{
    set_costs(connection, cost + pipelined_bytes(connection), connection->tls_cost);
}

bool connection_may_wait(const struct connection *connection)
{
    const struct connections *connections = connection->listener->connections;
    return connections->held_cost <= HELD_MAX_COST &&
           connections->held_cost + connections->held_upkeep + LEAST_ALLOWANCE / 2 <= connections->allowance;
}

static void on_reply_sent(struct evhttp_request *request, void *arg)
{
    struct connection *connection = arg;
    if (evhttp_request_get_command(request) == EVHTTP_REQ_CONNECT) /* evhttp would keep it as a tunnel */
        condemn(connection, DROP_UNCOUNTED);
    connection->received = pipelined_bytes(connection);
    connection->parsed = connection->tls_steps = 0;
    connection->version = VERSION_AWAITED;
    note_version(connection, bufferevent_get_input(connection->stream), 0);
    connection_set_request_cost(connection, 0);
    epoll_pin_set(connection->pin);
    move(connection, connection->received > 0 ? READING : IDLE);
}

static bufferevent_data_cb evhttp_on_written; /* the same for every connection */

/* Over TLS, the news that a "100 Continue" was written can come late, and would pass for the reply's. */
static void on_written(struct bufferevent *stream, void *http)
{
    if (evbuffer_get_length(bufferevent_get_output(stream)) == 0)
        evhttp_on_written(stream, http);
}

static void await_whole_reply(struct bufferevent *stream)
{
    bufferevent_data_cb on_read;
    bufferevent_event_cb on_event;
    void *http;
    bufferevent_getcb(stream, &on_read, &evhttp_on_written, &on_event, &http);
    bufferevent_setcb(stream, on_read, on_written, on_event, http);
}

void connection_reply(struct connection *connection, struct evhttp_request *request, int status,
                      const char *reason, size_t cost)
{
    if (!move(connection, REPLYING)) {
        move(connection, GONE);
        evhttp_send_reply(request, status, reason, NULL); /* which only frees it */
        return;
    }
    struct connections *connections = connection->listener->connections;
    size_t record = connection->tls ? TLS_RECORD_COST : 0; /* that OpenSSL keeps if the socket is full */
    set_costs(connection, connection->http_cost + cost + record, connection->tls_cost);
    evhttp_request_set_on_complete_cb(request, on_reply_sent, connection);

    /* A socket nearly always has room, so write in this turn of the loop, without asking the kernel. Not for
     * a pipeline, whose requests would then share one turn. */
    bool pipelined = pipelined_bytes(connection) > 0;
    int fd = connection->fd;
    evhttp_send_reply(request, status, reason, NULL);
    if (connection->tls)
        await_whole_reply(connection->stream);
    if (!pipelined)
        event_base_active_by_fd(connections->loop->base, fd, EV_WRITE);
    if (is_over_budget(connections)) { /* after this turn's writes, which free most of it */
        event_del(connections->trim);
        event_active(connections->trim, EV_TIMEOUT, 0);
    }
}

/* Listeners */

/* Out of descriptors, accept() would fail again at once, for ever. The callback's argument is evhttp's, so it
 * cannot reach our state: it only shuts the listener, and the next sweep, or a connection that closes,
 * opens it again. */
static void on_accept_error(struct evconnlistener *socket, void *arg)
{
    (void)arg;
    LOG(LOG_LEVEL_WARN, "cannot accept a connection; raise the descriptor limit or lower MAX_CONNECTIONS",
        LOG_STRING("error", strerror(errno)));
    evconnlistener_disable(socket);
}

void connections_add_listener(struct connections *connections, struct listener *listener)
{
    listener->connections = connections;
    if (listener->max_connections > HEAP_MAX_CONNECTIONS)
        connections->heap_max += (size_t)(listener->max_connections - HEAP_MAX_CONNECTIONS) * TLS_UPKEEP;
    LIST_INSERT_HEAD(&connections->listeners, listener, link);
    evconnlistener_set_error_cb(listener->socket, on_accept_error);
    int send_bytes = KERNEL_SEND_BYTES; /* connections inherit it */
    setsockopt(evconnlistener_get_fd(listener->socket), SOL_SOCKET, SO_SNDBUF, &send_bytes,
               sizeof send_bytes);
}

void connections_drain(struct listener *listener)
{
    listener->socket = NULL;
    struct connection *each;
    TAILQ_FOREACH(each, &listener->connections->evictable, link) {
        if (each->listener == listener && each->state & (OPENING | IDLE))
            each->deadline = clock_monotonic_ms() + DRAIN_IDLE_MS;
    }
}

void connections_remove_listener(struct listener *listener)
{
    LIST_REMOVE(listener, link);
}

struct connections *connections_new(struct loop *loop)
{
    struct connections *connections = memory_new(1, sizeof *connections);
    connections->loop = loop;
    connections->allowance = connections->heap_max = HEAP_MAX;
    TAILQ_INIT(&connections->evictable);
    connections->measure = must_have(evtimer_new(loop->base, on_measure, connections));
    connections->trim = must_have(evtimer_new(loop->base, on_trim, connections));
    periodic_start(&loop->ticker, &connections->sweep, 1, sweep, connections);
    return connections;
}

void connections_free(struct connections *connections)
{
    event_free(connections->trim);
    event_free(connections->measure);
    periodic_stop(&connections->sweep);
    memory_free(connections->by_fd);
    memory_free(connections);
}
