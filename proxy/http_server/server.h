/* Listeners and their connections. It bounds what those can cost: their number, their time, their memory, and
 * the CPU of their handshakes. What is spoken on them is up to a `struct protocol`. */
#pragma once

#include "http_server/stream.h"
#include "http_server/tls_server.h"
#include "loop/loop.h"
#include "net/address.h"

enum { STALL_TIMEOUT_MS = 60000 }; /* for a client of a protocol that carries streams */

enum drop_reason { DROP_TIMEOUT, DROP_CONNECTION_LIMIT, DROP_MEMORY_LIMIT, DROP_TLS, DROP_REASON_COUNT };

enum connection_state {
    CONNECTION_OPENING, /* no byte of a first request yet */
    CONNECTION_READING,
    CONNECTION_HELD,     /* its request is being worked on: it has no deadline, and is never evicted */
    CONNECTION_ADMITTED, /* the same for as long as it is relayed, and outside the budget of memory */
    CONNECTION_REPLYING,
    CONNECTION_IDLE,
    CONNECTION_CLOSING,
};

/* The first member of its protocol's own struct. The protocol may read the first four fields. */
struct connection {
    enum connection_state state;
    struct server *server;
    struct stream stream;
    char peer[INET6_ADDRSTRLEN];

    bool has_large_body; /* the protocol sets this before it counts memory */

    struct job turn; /* for a step of its handshake, or for parsing */
    bool is_secured; /* its handshake is over, or it needs none */
    unsigned tls_generation;
    size_t memory;
    size_t discarded;
    int64_t deadline;
    bool had_grace;    /* beyond that deadline */
    bool was_admitted; /* ever */
    TAILQ_ENTRY(connection) link;
};

struct protocol {
    size_t size;                                    /* of its own struct, which starts zeroed */
    void (*advance)(struct connection *connection); /* its stream is ready */
    void (*release)(struct connection *connection); /* frees what it holds, just before it is freed */
    bool carries_streams;                           /* bodies of any size and length of time */
};

/* The connections of all listeners, which share one budget of memory. */
struct connections {
    struct loop *loop;
    LIST_HEAD(, server) servers;
    TAILQ_HEAD(, connection) evictable; /* the longest idle or stalled first */
    TAILQ_HEAD(, connection) admitted;
    size_t memory;
    size_t held_memory;
    struct periodic sweep;
};

void connections_init(struct connections *connections, struct loop *loop);
void connections_destroy(struct connections *connections);      /* after its servers */
void connections_drop_expired(struct connections *connections); /* now, and not at the next tick */

struct server_options {
    const char *name; /* for logs and metrics; must last */
    struct address address;
    unsigned max_connections;
    struct tls_paths tls; /* plain text without a certificate; with a CA, clients need one too */
    const struct kept_certificate *certificate; /* instead of `tls`; handshakes fail while it is not valid */
    bool takes_plain_text;                      /* beside TLS, told apart by the first byte */
    const struct protocol *protocol;
    void *arg; /* for the protocol */
};

/* Others may read the fields. */
struct server {
    struct server_options options; /* with the address as bound */
    struct connections *connections;
    struct tls_server *tls;
    struct event *listener; /* NULL once it has stopped listening */
    unsigned open;
    uint64_t dropped[DROP_REASON_COUNT];
    int64_t next_warning; /* that it is full */
    bool ends_keep_alive; /* its owner sets this as the first step of stopping */
    unsigned parked;      /* the protocol counts its requests that wait for a dependency */
    LIST_ENTRY(server) link;
};

/* If it cannot listen, `errno` says why. */
struct server *server_new(struct connections *connections, const struct server_options *options,
                          struct error *error);
void server_drain(struct server *server); /* sets `ends_keep_alive`, and closes connections that stay idle */
void server_stop_listening(struct server *server); /* connections with no request under way are closed soon */
void server_free(struct server *server);           /* once none is held; it closes all others */

/* The rest is for protocols. */

/* Sets its deadline, and its place in the line for eviction. */
void connection_enter(struct connection *connection, enum connection_state state);

/* Says how many bytes the protocol now keeps for it. That may evict other connections. */
void connection_set_memory(struct connection *connection, size_t bytes);

/* True if this turn has no CPU left for costly input. `advance` is then called when one has. */
bool connection_defer(struct connection *connection);

/* False when held connections take so much memory that no more of them may wait. */
bool connection_may_wait(const struct connection *connection);

/* A kept connection may outlast its client's certificate, or our trust in the CA. */
bool connection_is_still_trusted(struct connection *connection);

/* Frees it, because its stream gave `result`. */
void connection_close(struct connection *connection, enum stream_result result);

/* Closes it once the peer has had the time to read our reply. Closing over unread input would reset the
 * connection, and could destroy that (RFC 9112 section 9.6). */
void connection_linger(struct connection *connection);
