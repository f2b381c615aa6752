/* What fetches share, and how it is rationed: connections, lookups, and memory for replies.
 *
 * Vault has a pool of its own, which keeps its connections. All other fetchers share one that keeps none:
 * they fetch minutes apart, one document at a time, so none of them ever waits for another's connection. */
#pragma once

#include "http_client/multi.h"
#include "http_client/resolver.h"

/* A fetch's place in a pool. Its owner fills in the first five. */
struct place {
    void (*admit)(void *arg);
    void (*connect)(void *arg);
    void (*evict)(void *arg); /* from within libcurl: free what can be freed, and end the fetch soon */
    void *arg;
    bool urgent;
    struct pool *pool; /* NULL once it has left */
    bool admitted;
    bool evicted;
    bool wants_turn;
    size_t held; /* bytes */
    TAILQ_ENTRY(place) link, turn_link;
};

struct pool {
    struct multi *multi;
    struct resolver *resolver;
    struct scheduler *scheduler;
    enum lane lane;
    bool keeps_connections;
    unsigned users;
    TAILQ_HEAD(, place) waiting, admitted;
    TAILQ_HEAD(, place) turns; /* of the admitted, those that wait to connect */
    struct job next_turn;
    size_t admitted_count;
    size_t held;
};

/* `options` says whom to tell of transfers; the pool sets the rest. */
struct pool *pool_open(struct loop *loop, bool keeps_connections, struct multi_options options);
void pool_close(struct pool *pool); /* after its places were left */

/* Calls `admit` once there is a connection to spare, perhaps before this returns. */
void pool_enter(struct pool *pool, struct place *place);
void pool_leave(struct place *place); /* may be called again */

/* Calls `connect` from the loop, when the scheduler has time. */
void pool_ask_to_connect(struct place *place);

/* Says that the reply has grown to `total` bytes, and evicts large others to make room. False if this
 * one has been evicted. */
bool pool_hold(struct place *place, size_t total);
